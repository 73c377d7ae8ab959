find_package(tomlplusplus REQUIRED)

tilery_layer(arch)
target_link_libraries(tilery_arch PRIVATE tomlplusplus::tomlplusplus ${TILERY_XXHASH_LIBRARY}
                                          $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

# The presets are compiled in, so that no tool has to find a data folder.
set(TILERY_PRESETS "")
foreach(preset tiny edge server datacenter mesh tpu-v5e-like)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS presets/${preset}.toml)
  file(READ presets/${preset}.toml text)
  string(APPEND TILERY_PRESETS "{\"${preset}\", R\"toml(${text})toml\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/presets.inc CONTENT "// Generated from arch/presets.\n@TILERY_PRESETS@" @ONLY)
target_include_directories(tilery_arch PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_include_directories(tilery_arch SYSTEM PRIVATE ${TILERY_XXHASH_INCLUDE_DIR})

if(TILERY_TESTS)
  add_executable(tilery-definitions tools/definitions.cpp)
  target_include_directories(tilery-definitions PRIVATE src)
  target_link_libraries(tilery-definitions PRIVATE Tilery::arch fmt::fmt)
  target_compile_options(tilery-definitions PRIVATE -O0)
endif()
