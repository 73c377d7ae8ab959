tilery_test(arithmetic_tests SOURCES *.cpp LIBRARIES Tilery::arch)
