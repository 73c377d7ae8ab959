tilery_test(search_tests SOURCES *_test.cpp LIBRARIES end_to_end_support Tilery::compiler)
