target_sources(tilewright_tests PRIVATE
  matmul_cpu_test.cpp
  matmul_epilogue_test.cpp
  matmul_huge_test.cpp
  matmul_layouts_test.cpp
  matmul_ordering_test.cpp
  matmul_random_test.cpp
  matmul_shapes_test.cpp
  matmul_suite.cpp
  targets.cpp)
