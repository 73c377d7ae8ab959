tilery_test_program(rtl_adapter_tests SOURCES *.cpp LIBRARIES test_rig Tilery::rtl)

add_test(NAME rtl.adapter COMMAND rtl_adapter_tests --gtest_filter=CoreAdapter.*)
set_tests_properties(rtl.adapter PROPERTIES FIXTURES_REQUIRED tiny_rtl TIMEOUT 300)

# These share one more build: a traced core that misbehaves on request.
add_test(NAME rtl.adapter.spoilt COMMAND rtl_adapter_tests --gtest_filter=Spoilt.*)
set_tests_properties(rtl.adapter.spoilt PROPERTIES LABELS long TIMEOUT 1800)
