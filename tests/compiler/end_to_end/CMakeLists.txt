tilery_test(end_to_end_tests SOURCES *.cpp LIBRARIES Tilery::sdk)
