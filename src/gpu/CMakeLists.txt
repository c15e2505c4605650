tw_add_part(tw_gpu SOURCES absent.cpp)
