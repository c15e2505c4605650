# PCRE2 is the one library whose code, not only headers, goes into ours. `tw_pcre2` is its archive.
find_path(TILEWRIGHT_PCRE2_INCLUDE_DIR pcre2.h)
find_library(TILEWRIGHT_PCRE2_ARCHIVE libpcre2-8.a)
if(TILEWRIGHT_PCRE2_INCLUDE_DIR AND TILEWRIGHT_PCRE2_ARCHIVE)
  file(STRINGS ${TILEWRIGHT_PCRE2_INCLUDE_DIR}/pcre2.h is_new_pcre2
    REGEX "define PCRE2_MINOR +(4[2-9]|[5-9][0-9])")
endif()

# The static library of macOS and Windows takes in PCRE2's objects, so there we compile it.
if(is_new_pcre2 AND NOT FETCHCONTENT_SOURCE_DIR_TW_PCRE2 AND NOT APPLE AND NOT WIN32)
  add_library(tw_pcre2 STATIC IMPORTED GLOBAL)
  set_target_properties(tw_pcre2 PROPERTIES IMPORTED_LOCATION ${TILEWRIGHT_PCRE2_ARCHIVE})
  target_include_directories(tw_pcre2 INTERFACE ${TILEWRIGHT_PCRE2_INCLUDE_DIR})
else()
  tw_download(pcre2
    https://github.com/PCRE2Project/pcre2/releases/download/pcre2-10.42/pcre2-10.42.tar.bz2
    8d36cd8cb6ea2a4c2bb358ff6411b0c788633a2a45dabbf1aeb4b701d1b5e840)
  # Its own CMake files would add their options and install rules to ours, and to a parent's.
  set(generated ${PROJECT_BINARY_DIR}/_deps/tw_pcre2-build)
  configure_file(${source}/src/config.h.generic ${generated}/config.h COPYONLY)
  configure_file(${source}/src/pcre2.h.generic ${generated}/pcre2.h COPYONLY)
  configure_file(${source}/src/pcre2_chartables.c.dist ${generated}/pcre2_chartables.c COPYONLY)
  set(files auto_possess compile context extuni find_bracket jit_compile match match_data newline
    ord2utf script_run string_utils study tables ucd valid_utf xclass)
  list(TRANSFORM files REPLACE ".+" "${source}/src/pcre2_\\0.c")
  add_library(tw_pcre2 STATIC ${files} ${generated}/pcre2_chartables.c)
  target_include_directories(tw_pcre2 SYSTEM PUBLIC ${generated} PRIVATE ${source}/src)
  target_compile_definitions(tw_pcre2 PRIVATE
    HAVE_CONFIG_H HAVE_MEMMOVE SUPPORT_JIT SUPPORT_UNICODE PCRE2_CODE_UNIT_WIDTH=8)
  target_compile_options(tw_pcre2 PRIVATE -w $<${TW_GNU_FLAGS}:-fno-lto>)
  target_compile_definitions(tw_pcre2 PUBLIC PCRE2_STATIC)
endif()
target_compile_definitions(tw_pcre2 INTERFACE PCRE2_CODE_UNIT_WIDTH=8)
