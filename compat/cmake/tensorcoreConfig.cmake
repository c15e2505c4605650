include(CMakeFindDependencyMacro)
find_dependency(tilewright CONFIG PATHS ${CMAKE_CURRENT_LIST_DIR}/../tilewright NO_DEFAULT_PATH)
include(${CMAKE_CURRENT_LIST_DIR}/tensorcoreTargets.cmake)
