# The tests of this folder are pytest's. This program gives figures for docs/simulator.md.
add_executable(sim_coverage coverage.cpp)
target_link_libraries(sim_coverage PRIVATE tw_sim_machine)
