find_package(Threads REQUIRED)

tilery_layer(compiler)
target_link_libraries(tilery_compiler PUBLIC Tilery::arch
                                      PRIVATE Threads::Threads $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
# Its input is unbounded, so a slip in it must stop the process and never emit a wrong program.
target_compile_definitions(tilery_compiler PRIVATE _GLIBCXX_ASSERTIONS)
