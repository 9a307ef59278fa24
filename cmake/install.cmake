# `cmake --install`: the library, its headers, and the files that find_package(lisse) reads.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lisse)

# LLVM may lie outside the loader's search path.
set_target_properties(lisse PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS lisse EXPORT lisse INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS lisse_runtime)
install(DIRECTORY include/lisse TYPE INCLUDE)
# The public headers need only the standard library, so the exported target is the whole configuration.
install(EXPORT lisse NAMESPACE lisse:: FILE lisseConfig.cmake DESTINATION ${package_folder})

write_basic_package_version_file(lisseConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/lisseConfigVersion.cmake DESTINATION ${package_folder})
