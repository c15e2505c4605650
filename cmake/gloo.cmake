# Gloo and hiredis, which the library loads on first use: it is built on their headers alone, and a
# wheel carries copies. They come only from the system. Without them, a process can only work alone.
find_path(TILEWRIGHT_GLOO_INCLUDE_DIR gloo/transport/tcp/attr.h)
find_path(TILEWRIGHT_HIREDIS_INCLUDE_DIR hiredis/hiredis.h)
find_library(TILEWRIGHT_GLOO_LIBRARY libgloo.so.0)
find_library(TILEWRIGHT_HIREDIS_LIBRARY libhiredis.so)

# Gloo's TCP transport is built on epoll.
cmake_dependent_option(TILEWRIGHT_DIST "Build collectives and DiLoCo across processes" ON
  "CMAKE_SYSTEM_NAME STREQUAL Linux;TILEWRIGHT_GLOO_INCLUDE_DIR;TILEWRIGHT_GLOO_LIBRARY;TILEWRIGHT_HIREDIS_INCLUDE_DIR;TILEWRIGHT_HIREDIS_LIBRARY"
  OFF)
if(TILEWRIGHT_DIST)
  tw_add_headers(tw_network_headers
    "${TILEWRIGHT_GLOO_INCLUDE_DIR};${TILEWRIGHT_HIREDIS_INCLUDE_DIR}")
else()
  message(STATUS "No work across processes: that needs Linux, Gloo, hiredis and TILEWRIGHT_DIST.")
endif()

# Puts the two in a wheel's `folder`, with what they need beyond the compiler's run-time libraries.
# Each goes under the name that others ask for it by.
function(tw_bundle_gloo folder)
  install(CODE "
    set(ours \"${TILEWRIGHT_GLOO_LIBRARY}\" \"${TILEWRIGHT_HIREDIS_LIBRARY}\")
    set(folder \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${folder}\")
    set(objdump \"${CMAKE_OBJDUMP}\")" COMPONENT wheel)
  install(CODE [[
    file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${ours} RESOLVED_DEPENDENCIES_VAR theirs
      PRE_EXCLUDE_REGEXES "^(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+))\\.so")
    file(MAKE_DIRECTORY ${folder})
    foreach(library IN LISTS ours theirs)
      execute_process(COMMAND ${objdump} -p ${library} OUTPUT_VARIABLE headers
        COMMAND_ERROR_IS_FATAL ANY)
      string(REGEX MATCH "SONAME +([^\n]+)" _ "${headers}")
      file(COPY_FILE ${library} ${folder}/${CMAKE_MATCH_1})
    endforeach()
  ]] COMPONENT wheel)
endfunction()
