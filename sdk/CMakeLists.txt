tilery_layer(sdk)
target_include_directories(tilery_sdk SYSTEM PRIVATE ${TILERY_OPENBLAS_INCLUDE_DIR})
target_link_libraries(tilery_sdk
  PUBLIC Tilery::compiler Tilery::driver
  PRIVATE Tilery::simulator Tilery::rtl ${TILERY_OPENBLAS_LIBRARY}
          $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
set_source_files_properties(src/version.cpp PROPERTIES
                            COMPILE_DEFINITIONS TILERY_VERSION="${PROJECT_VERSION}")

add_subdirectory(tools)
if(TILERY_PYTHON)
  add_subdirectory(python)
endif()
