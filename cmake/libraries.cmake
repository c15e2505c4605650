# The libraries that users link. They show the names of the C API, and where they can, no others.
get_property(parts GLOBAL PROPERTY TW_PARTS)

add_library(tilewright_shared SHARED)
target_link_libraries(tilewright_shared PRIVATE ${parts})
set_target_properties(tilewright_shared PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

# Hidden visibility is not enough: the standard library's templates ask to be exported.
if(APPLE)
  target_link_options(tilewright_shared PRIVATE LINKER:-exported_symbol,_tw_*)
elseif(NOT WIN32)
  set(version_script ${CMAKE_CURRENT_LIST_DIR}/exports.map)
  target_link_options(tilewright_shared PRIVATE LINKER:--version-script=${version_script})
  set_target_properties(tilewright_shared PROPERTIES LINK_DEPENDS ${version_script})
endif()

list(TRANSFORM parts REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
if(APPLE OR WIN32)
  # These systems' tools cannot hide names in an archive.
  add_library(tilewright_static STATIC ${objects} $<TARGET_OBJECTS:tw_pcre2>)
else()
  # An archive has no visibility, so the parts are first linked into one object, whose other names
  # can then be local. Its COMDAT groups are dissolved too: else the final link could drop our copy
  # of an inline function, such as fmt's, for a user's of another version.
  set(whole_object ${PROJECT_BINARY_DIR}/tilewright.o)
  if(TILEWRIGHT_LTO)
    # The compiler turns the bytecode into machine code on the way. g++ 12 crashes if it has to
    # partition a partial link.
    set(link ${CMAKE_CXX_COMPILER} -r -flto -flto-partition=none -flinker-output=nolto-rel -fPIC
      -fno-gnu-unique -Wl,--force-group-allocation)
  else()
    set(link ${CMAKE_LINKER} --relocatable --force-group-allocation)
  endif()
  add_custom_command(OUTPUT ${whole_object}
    COMMAND ${link} -o ${whole_object} ${objects} $<TARGET_FILE:tw_pcre2>
    COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=tw_* ${whole_object}
    DEPENDS ${parts} ${objects} tw_pcre2
    COMMENT "Linking the static library's object"
    COMMAND_EXPAND_LISTS VERBATIM)
  add_library(tilewright_static STATIC ${whole_object})
endif()

# What the archive needs is spelled out, so that a project with only a C compiler can link it.
set(runtime_libraries ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(REMOVE_ITEM runtime_libraries "" ${CMAKE_C_IMPLICIT_LINK_LIBRARIES})
if(MINGW)
  list(REMOVE_ITEM runtime_libraries gcc_s)  # always a DLL, which Windows lacks
endif()
list(APPEND runtime_libraries ${OpenMP_CXX_LIB_NAMES} ${CMAKE_DL_LIBS})
target_link_libraries(tilewright_static INTERFACE ${runtime_libraries})
set_target_properties(tilewright_static PROPERTIES LINKER_LANGUAGE C)

foreach(kind IN ITEMS shared static)
  add_library(tilewright::${kind} ALIAS tilewright_${kind})
  target_include_directories(tilewright_${kind} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  set_target_properties(tilewright_${kind} PROPERTIES OUTPUT_NAME tilewright EXPORT_NAME ${kind})
endforeach()
if(MSVC)
  # tilewright.lib is the DLL's.
  set_target_properties(tilewright_static PROPERTIES OUTPUT_NAME tilewright_static)
endif()

# tilewright::tilewright follows a parent project's BUILD_SHARED_LIBS. Installed, it is shared.
add_library(tilewright_default INTERFACE)
add_library(tilewright::tilewright ALIAS tilewright_default)
set_target_properties(tilewright_default PROPERTIES EXPORT_NAME tilewright)
target_link_libraries(tilewright_default INTERFACE
  $<BUILD_INTERFACE:tilewright::$<IF:$<BOOL:${BUILD_SHARED_LIBS}>,shared,static>>
  $<INSTALL_INTERFACE:tilewright::shared>)
