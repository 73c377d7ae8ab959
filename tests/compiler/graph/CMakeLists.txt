tilery_test(graph_tests SOURCES *.cpp LIBRARIES Tilery::compiler)
