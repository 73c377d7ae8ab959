find_package(Threads REQUIRED)

tilery_layer(driver)
target_link_libraries(tilery_driver PUBLIC Tilery::arch PRIVATE Threads::Threads)
