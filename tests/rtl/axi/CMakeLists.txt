# The AXI4 slave, with the test as the core.
tilery_test(rtl_axi_tests SOURCES *.cpp LIBRARIES Tilery::rtl tilery_rtl_internals)
