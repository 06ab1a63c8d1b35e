# Read by find_package(steppe). It defines the target steppe::steppe.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/steppe-targets.cmake")
