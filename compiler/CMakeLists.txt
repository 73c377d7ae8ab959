tilery_layer(compiler)
target_link_libraries(tilery_compiler PUBLIC Tilery::arch
                                      PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
