tilery_test(driver_tests SOURCES allocator_test.cpp queue_test.cpp LIBRARIES Tilery::driver)
tilery_test(driver_simulated_tests SOURCES simulated_test.cpp host_links_test.cpp links_test.cpp
            LIBRARIES Tilery::driver Tilery::simulator Tilery::compiler)
