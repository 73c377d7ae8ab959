# What `cmake --install` and a wheel receive.

set(tools tilery-cc tilery-sim tilery-rtl)

# A wheel carries the tools, which pip puts on the PATH, but no headers or libraries.
if(SKBUILD)
  add_dependencies(tilery_python ${tools})
  install(TARGETS ${tools} RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
  return()
endif()

install(TARGETS ${tools})
foreach(layer arch compiler driver simulator rtl sdk)
  install(TARGETS tilery_${layer} EXPORT TileryTargets)
  install(DIRECTORY ${layer}/include/ TYPE INCLUDE)
endforeach()

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Tilery)
# A program written for one release works with every later one.
write_basic_package_version_file(TileryConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT TileryTargets NAMESPACE Tilery:: DESTINATION ${package_folder})
install(FILES cmake/TileryConfig.cmake ${PROJECT_BINARY_DIR}/TileryConfigVersion.cmake
        DESTINATION ${package_folder})
