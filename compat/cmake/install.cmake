# The adapter is installed beside the library, under tensorcore's own package names.
install(DIRECTORY include/ TYPE INCLUDE)
install(TARGETS tensorcore tensorcore_shared EXPORT tensorcore
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tensorcore)
install(EXPORT tensorcore FILE tensorcoreTargets.cmake NAMESPACE tensorcore::
  DESTINATION ${package_folder})
write_basic_package_version_file(tensorcoreConfigVersion.cmake
  VERSION ${interface_version} COMPATIBILITY SameMajorVersion)
install(FILES cmake/tensorcoreConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/tensorcoreConfigVersion.cmake
  DESTINATION ${package_folder})

configure_file(cmake/tensorcore.pc.in tensorcore.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tensorcore.pc
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
