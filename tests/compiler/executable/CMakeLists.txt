tilery_test(executable_tests SOURCES *.cpp LIBRARIES Tilery::compiler)
