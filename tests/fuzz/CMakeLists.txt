# Every build knows the sources, so that clang-tidy reads them.
add_library(tw_fuzzed OBJECT EXCLUDE_FROM_ALL main.cpp model_files.cpp other_files.cpp)
target_include_directories(tw_fuzzed PRIVATE ${PROJECT_SOURCE_DIR}/sim)
target_link_libraries(tw_fuzzed PUBLIC tw_tuner tw_xxhash)
if(NOT TILEWRIGHT_FUZZ)
  return()
endif()

add_executable(tilewright_fuzz EXCLUDE_FROM_ALL)
target_link_libraries(tilewright_fuzz PRIVATE tw_fuzzed tw_sim_machine)
target_link_options(tilewright_fuzz PRIVATE -fsanitize=fuzzer)

# libFuzzer steers by the branches and comparisons of these.
foreach(parsers IN ITEMS tw_fuzzed tw_dist tw_model tw_select tw_tuner)
  target_compile_options(${parsers} PRIVATE -fsanitize=fuzzer-no-link)
endforeach()
set_property(
  SOURCE ${PROJECT_SOURCE_DIR}/sim/machine/code_object.cpp ${PROJECT_SOURCE_DIR}/sim/isa/decoder.cpp
  TARGET_DIRECTORY tw_sim_machine APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
