# libtensorcore: tensorcore's C interface, over our public one.
set(interface_version 0.1.22)

add_library(tensorcore_objects OBJECT
  src/attention.cpp src/buffer.cpp src/call.cpp src/checkpoint.cpp src/context.cpp src/conv.cpp
  src/describe.cpp src/diloco.cpp src/flat.cpp src/gemm.cpp src/gemv.cpp src/gguf_metadata.cpp
  src/gguf_tensors.cpp src/group.cpp src/rows.cpp src/status.cpp)
target_include_directories(tensorcore_objects PRIVATE include ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(tensorcore_objects PRIVATE TC_VERSION_TEXT="${interface_version}")
target_compile_options(tensorcore_objects PRIVATE
  $<TARGET_PROPERTY:tw_settings,INTERFACE_COMPILE_OPTIONS>)
# The interface's headers mark no exports, so the linker chooses them by name.
set_target_properties(tensorcore_objects PROPERTIES CXX_VISIBILITY_PRESET default)

add_library(tensorcore STATIC $<TARGET_OBJECTS:tensorcore_objects>)
target_link_libraries(tensorcore PRIVATE tilewright_static)
set_target_properties(tensorcore PROPERTIES LINKER_LANGUAGE C)

add_library(tensorcore_shared SHARED $<TARGET_OBJECTS:tensorcore_objects>)
target_link_libraries(tensorcore_shared PRIVATE tilewright_shared)
set_target_properties(tensorcore_shared PROPERTIES OUTPUT_NAME tensorcore)
if(WIN32)
  set_target_properties(tensorcore_shared PROPERTIES WINDOWS_EXPORT_ALL_SYMBOLS ON)
  set_target_properties(tensorcore PROPERTIES OUTPUT_NAME tensorcore_static)
elseif(APPLE)
  target_link_options(tensorcore_shared PRIVATE LINKER:-exported_symbol,_tc_*)
  set_target_properties(tensorcore_shared PROPERTIES INSTALL_RPATH @loader_path)
else()
  target_link_options(tensorcore_shared PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/cmake/exports.map)
  set_target_properties(tensorcore_shared PROPERTIES INSTALL_RPATH $ORIGIN)
endif()

foreach(library IN ITEMS tensorcore tensorcore_shared)
  add_library(tensorcore::${library} ALIAS ${library})
  target_include_directories(${library} INTERFACE
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
endforeach()

if(TILEWRIGHT_INSTALL AND NOT SKBUILD)
  include(cmake/install.cmake)
endif()
