tilery_test(report_tests SOURCES *.cpp LIBRARIES Tilery::sdk)
