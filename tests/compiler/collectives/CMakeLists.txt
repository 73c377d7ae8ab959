tilery_test(collective_tests SOURCES *_test.cpp LIBRARIES Tilery::sdk Tilery::compiler)
tilery_test_program(all_gather_rates SOURCES all_gather_rates.cpp LIBRARIES Tilery::sdk)
