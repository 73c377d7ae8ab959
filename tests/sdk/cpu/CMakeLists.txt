find_package(hwy CONFIG REQUIRED)
tilery_test(cpu_tests SOURCES *.cpp LIBRARIES Tilery::sdk hwy::hwy)
