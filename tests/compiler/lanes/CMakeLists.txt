tilery_test(lane_math_tests SOURCES *_math_test.cpp LIBRARIES Tilery::compiler)
