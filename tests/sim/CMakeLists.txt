# The tests of this folder are pytest's. These programs reach into the simulator.
foreach(program IN ITEMS coverage scramble)
  add_executable(sim_${program} ${program}.cpp)
  target_link_libraries(sim_${program} PRIVATE tw_sim_machine)
endforeach()
add_library(sim_clang_as_hiprtc MODULE clang_as_hiprtc.cpp)
