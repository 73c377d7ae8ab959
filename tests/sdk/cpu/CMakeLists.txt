tilery_test(cpu_tests SOURCES *.cpp LIBRARIES Tilery::sdk)
