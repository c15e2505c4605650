tw_add_part(tw_core SOURCES
  batch_axes.cpp device.cpp dtype.cpp fault.cpp format.cpp general_matmul.cpp kept_scratch.cpp
  conv.cpp overlap.cpp tensor.cpp weight_type.cpp whole_file.cpp)
