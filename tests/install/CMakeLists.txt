# The libraries as a user gets them: what they export, and examples/c built against them.
set(environment
  BUILD=${PROJECT_BINARY_DIR}
  SOURCE=${PROJECT_SOURCE_DIR}
  CMAKE=${CMAKE_COMMAND}
  CC=${CMAKE_C_COMPILER}
  CXX=${CMAKE_CXX_COMPILER}
  CMAKE_GENERATOR=${CMAKE_GENERATOR}
  CMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER})

set(checks add_subdirectory)
if(TILEWRIGHT_INSTALL)
  list(APPEND checks exports needs find_package pkg_config)
  if(TILEWRIGHT_COMPAT)
    list(APPEND checks tensorcore)
  endif()
endif()
foreach(check IN LISTS checks)
  add_test(NAME install.${check} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${check})
  set_tests_properties(install.${check} PROPERTIES
    ENVIRONMENT "${environment}" LABELS install SKIP_RETURN_CODE 77)
endforeach()

# Holds the C headers to strict C99, and shows the examples to clang-tidy.
add_library(tw_strict_c OBJECT
  ${PROJECT_SOURCE_DIR}/examples/c/linear.c ${PROJECT_SOURCE_DIR}/examples/c/train.c
  ${PROJECT_SOURCE_DIR}/examples/tensorcore/decode_step.c
  ${PROJECT_SOURCE_DIR}/examples/tensorcore/train_step.c)
target_include_directories(tw_strict_c PRIVATE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/compat/include)
target_compile_options(tw_strict_c PRIVATE -std=c99 -pedantic-errors -Wall -Wextra)
