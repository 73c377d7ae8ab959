# These build nothing real: scripts stand in for Verilator and make.
tilery_test(rtl_builder_tests SOURCES *.cpp LIBRARIES Tilery::rtl)
