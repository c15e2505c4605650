# The Python package. The build folder's python/ holds an importable copy, which can be moved.
find_package(Python 3.10 REQUIRED
  COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED NO_CMAKE_FIND_ROOT_PATH)  # sources, for any system

set(package ${CMAKE_CURRENT_BINARY_DIR}/tilewright)

# From Python 3.12 on, one build serves every version.
nanobind_add_module(tilewright_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
  NB_DOMAIN tilewright
  module/arrays.cpp
  module/attention.cpp
  module/call.cpp
  module/conv.cpp
  module/devices.cpp
  module/diloco.cpp
  module/dlpack_library.cpp
  module/dtypes.cpp
  module/gguf.cpp
  module/group.cpp
  module/linear.cpp
  module/matmul.cpp
  module/matmul_list.cpp
  module/matmul_options.cpp
  module/model.cpp
  module/module.cpp
  module/numpy_library.cpp
  module/quantize.cpp
  module/quantize_rows.cpp
  module/rows.cpp
  module/tiers.cpp
  module/tokenizer.cpp
  module/torch_library.cpp
  module/training.cpp)
target_compile_features(tilewright_python PRIVATE cxx_std_20)
target_compile_options(tilewright_python PRIVATE "$<${TW_GNU_FLAGS}:-Wall;-Wextra;-Wshadow>")
# The module carries its own copy of the library, hidden from any other in the process.
target_link_libraries(tilewright_python PRIVATE tilewright_static)
target_link_options(tilewright_python PRIVATE
  $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)
set_target_properties(tilewright_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY $<1:${package}>)  # with no folder for the build type

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tilewright
  tilewright/*.py tilewright/*.pyi tilewright/py.typed)
foreach(source IN LISTS sources)
  add_custom_command(OUTPUT ${package}/${source} DEPENDS tilewright/${source}
    COMMAND ${CMAKE_COMMAND} -E copy
      ${CMAKE_CURRENT_SOURCE_DIR}/tilewright/${source} ${package}/${source}
    VERBATIM)
  list(APPEND copies ${package}/${source})
endforeach()
add_custom_target(tilewright_python_sources DEPENDS ${copies})
add_dependencies(tilewright_python tilewright_python_sources)
# For `tilewright chat` of this build folder.
file(GENERATE OUTPUT interpreter.txt CONTENT ${Python_EXECUTABLE})

if(SKBUILD)
  install(TARGETS tilewright_python DESTINATION tilewright COMPONENT wheel)
  if(TILEWRIGHT_DIST)
    tw_bundle_gloo(tilewright/lib)
  endif()
  if(TARGET tilewright_cli)
    install(TARGETS tilewright_cli DESTINATION tilewright/bin COMPONENT wheel)
  endif()
endif()
