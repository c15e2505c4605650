# A C project of its own that uses Tilewright. Copy the folder anywhere.
cmake_minimum_required(VERSION 3.24)
project(tilewright_example LANGUAGES C)

set(TILEWRIGHT_CHECKOUT "" CACHE PATH "Build Tilewright from here, in place of an installed one")
if(TILEWRIGHT_CHECKOUT)
  add_subdirectory(${TILEWRIGHT_CHECKOUT} tilewright EXCLUDE_FROM_ALL)
else()
  find_package(tilewright 0.1 REQUIRED)
endif()

add_executable(linear linear.c)
target_link_libraries(linear PRIVATE tilewright::tilewright)

add_executable(train train.c)
target_link_libraries(train PRIVATE tilewright::tilewright)

# The first program with the kind of library chosen by name.
foreach(kind IN ITEMS shared static)
  add_executable(linear_${kind} linear.c)
  target_link_libraries(linear_${kind} PRIVATE tilewright::${kind})
endforeach()
