# A project written for tensorcore. Nothing in it names Tilewright.
cmake_minimum_required(VERSION 3.24)
project(tensorcore_example LANGUAGES C)

find_package(tensorcore 0.1 REQUIRED)

add_executable(decode_step decode_step.c)
target_link_libraries(decode_step PRIVATE tensorcore::tensorcore_shared $<$<BOOL:${UNIX}>:m>)

add_executable(train_step train_step.c)
target_link_libraries(train_step PRIVATE tensorcore::tensorcore)
