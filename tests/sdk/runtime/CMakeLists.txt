tilery_test(runtime_tests SOURCES *.cpp LIBRARIES Tilery::sdk)
