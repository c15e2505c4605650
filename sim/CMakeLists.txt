# The simulator: one library that takes the place of AMD's HSA runtime. docs/simulator.md has a map.

# Counting each lane's lines would make it too slow for its own tests.
string(REPLACE "--coverage" "" CMAKE_CXX_FLAGS "${CMAKE_CXX_FLAGS}")

add_library(tw_sim_machine OBJECT
  base/failure.cpp base/numbers.cpp base/settings.cpp base/simd.cpp
  isa/atomics.cpp isa/buffer.cpp isa/control.cpp isa/cross_lane.cpp isa/decoder.cpp isa/lane_op.cpp
  isa/matrix.cpp isa/matrix_step.cpp isa/memory.cpp isa/opcodes.cpp isa/ops_bits.cpp
  isa/ops_compare.cpp isa/ops_convert.cpp isa/ops_dot.cpp isa/ops_float.cpp isa/ops_functions.cpp
  isa/ops_integer.cpp isa/scalar.cpp isa/scalar_memory.cpp isa/scaled_convert.cpp isa/shuffle.cpp
  isa/transfer.cpp isa/vector.cpp isa/vector_fields.cpp isa/vector_packed.cpp isa/vector_step.cpp
  machine/access.cpp machine/code_object.cpp machine/dispatch.cpp machine/events.cpp
  machine/initial_registers.cpp machine/memory.cpp machine/program.cpp machine/spin.cpp
  machine/work_group.cpp
  watch/marks.cpp watch/marks_in_memory.cpp watch/memory_checks.cpp watch/report.cpp
  watch/source_line.cpp watch/statistics.cpp watch/trace.cpp watch/waits.cpp)
target_include_directories(tw_sim_machine PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(tw_sim_machine SYSTEM PUBLIC
  $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)
set_property(SOURCE base/failure.cpp PROPERTY COMPILE_DEFINITIONS FMT_HEADER_ONLY=1)
target_link_libraries(tw_sim_machine PUBLIC tw_xxhash Threads::Threads ${CMAKE_DL_LIBS})
# The loops that matter are marked for vectorizing; -O3 would only take longer to compile.
target_compile_options(tw_sim_machine PUBLIC -Wall -Wextra -Wshadow -O2
  -fopenmp-simd -fno-math-errno -fno-trapping-math -ffp-contract=off)
set_property(SOURCE isa/matrix_step.cpp PROPERTY COMPILE_OPTIONS -ffp-contract=fast)

add_library(tilewright_sim SHARED
  hsa/agents.cpp hsa/driver_files.cpp hsa/executables.cpp hsa/other_calls.cpp hsa/pools.cpp
  hsa/queue.cpp hsa/signal.cpp hsa/virtual_memory.cpp)
target_link_libraries(tilewright_sim PRIVATE tw_sim_machine)
# It is loaded before all else, so a shared C++ library would displace a newer one that the program
# brings. Its SONAME is what keeps the loader from looking for AMD's runtime.
set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/hsa/exports.map)
target_link_options(tilewright_sim PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL
  LINKER:--version-script=${version_script} LINKER:-soname,libhsa-runtime64.so.1)
# A sanitizer's own functions come from the program.
if(NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
  target_link_options(tilewright_sim PRIVATE LINKER:-z,defs)
endif()
# The command looks in ../lib/tilewright, in the build folder as in an installed tree.
set_target_properties(tilewright_sim PROPERTIES NO_SONAME ON LINK_DEPENDS ${version_script}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/tilewright)

if(SKBUILD)
  install(TARGETS tilewright_sim DESTINATION tilewright/lib/tilewright COMPONENT wheel)
elseif(TILEWRIGHT_INSTALL)
  install(TARGETS tilewright_sim DESTINATION lib/tilewright)
endif()
