tw_add_part(tw_cpu SOURCES backend.cpp matmul.cpp threads.cpp LIBRARIES OpenMP::OpenMP_CXX)
