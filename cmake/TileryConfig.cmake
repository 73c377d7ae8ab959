# Read by find_package(Tilery). The libraries are static, so what they link must be found too.

include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(fmt)
find_dependency(tomlplusplus)
find_dependency(hwy CONFIG)

include(${CMAKE_CURRENT_LIST_DIR}/TileryTargets.cmake)
