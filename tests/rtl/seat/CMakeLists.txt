tilery_test_program(rtl_seat_tests SOURCES *.cpp LIBRARIES test_rig Tilery::rtl)

add_test(NAME rtl.seat COMMAND rtl_seat_tests --gtest_filter=Seat.*)
set_tests_properties(rtl.seat PROPERTIES FIXTURES_REQUIRED tiny_rtl TIMEOUT 300)

# These share one more build: a traced core that misbehaves on request.
add_test(NAME rtl.seat.spoilt COMMAND rtl_seat_tests --gtest_filter=Spoilt.*)
set_tests_properties(rtl.seat.spoilt PROPERTIES LABELS long TIMEOUT 1800)
