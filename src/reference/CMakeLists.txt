# Each op's definition, for checking results. No part of the library that users link.
add_library(tw_reference STATIC
  activations.cpp attention.cpp attention_sequences.cpp elements.cpp linear.cpp matmul.cpp
  conv.cpp
  quantize_rows.cpp rows.cpp sample.cpp training.cpp)
target_link_libraries(tw_reference PUBLIC tw_settings)
set_target_properties(tw_reference PROPERTIES EXCLUDE_FROM_ALL ON)
