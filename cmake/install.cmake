# What `cmake --install` puts in place, for find_package(steppe). A wheel carries none of it.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/steppe)
install(TARGETS steppe steppe_simd EXPORT steppe INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/steppe TYPE INCLUDE)
install(EXPORT steppe NAMESPACE steppe:: FILE steppe-targets.cmake DESTINATION ${package_folder})

# Before 1.0, a new minor version may change the interface.
write_basic_package_version_file(steppe-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/steppe-config.cmake ${PROJECT_BINARY_DIR}/steppe-config-version.cmake
  DESTINATION ${package_folder})
