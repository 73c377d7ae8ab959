tilery_test(tile_ir_tests SOURCES *_test.cpp LIBRARIES Tilery::compiler)
