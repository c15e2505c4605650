# What `cmake --install` lays down. No installed file names the prefix, so the tree can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(DIRECTORY include/ TYPE INCLUDE)
install(FILES LICENSE THIRD_PARTY_NOTICES TYPE DOC)
install(TARGETS tilewright_default tilewright_shared tilewright_static EXPORT tilewright
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET tilewright_cli)
  install(TARGETS tilewright_cli)
endif()

# The libraries need no other package, so the list of their targets is the whole config file.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tilewright)
install(EXPORT tilewright FILE tilewrightConfig.cmake NAMESPACE tilewright::
  DESTINATION ${package_folder})
write_basic_package_version_file(tilewrightConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tilewrightConfigVersion.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH libraries_to_headers
  ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN runtime_libraries " -l" runtime_flags)
configure_file(cmake/tilewright.pc.in tilewright.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tilewright.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
