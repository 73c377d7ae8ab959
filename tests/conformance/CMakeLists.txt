file(GLOB sources CONFIGURE_DEPENDS support/*.cpp)
add_library(conformance_support STATIC)
tilery_join(conformance_support ${sources})
target_link_libraries(conformance_support PUBLIC test_rig Tilery::rtl)

# Each target runs the suite in one process, which ends by checking the coverage.
tilery_test_program(conformance_tests SOURCES *.cpp LIBRARIES conformance_support)
add_test(NAME conformance.sim COMMAND conformance_tests)
set_tests_properties(conformance.sim PROPERTIES ENVIRONMENT TILERY_TARGET=sim TIMEOUT 300)

# Opening the first chip builds its core, and the cache keeps it for the other tests.
add_test(NAME rtl.build_tiny COMMAND conformance_tests --gtest_filter=Registers.*)
set_tests_properties(rtl.build_tiny PROPERTIES ENVIRONMENT TILERY_TARGET=rtl
                                               FIXTURES_SETUP tiny_rtl TIMEOUT 1800)

foreach(target rtl rtl-stalls)
  add_test(NAME conformance.${target} COMMAND conformance_tests --gtest_filter=-OtherShapes.*)
  set_tests_properties(conformance.${target} PROPERTIES ENVIRONMENT TILERY_TARGET=${target}
                                                        FIXTURES_REQUIRED tiny_rtl TIMEOUT 600)
  add_test(NAME conformance.${target}.other_shapes
           COMMAND conformance_tests --gtest_filter=OtherShapes.*)
  set_tests_properties(conformance.${target}.other_shapes
                       PROPERTIES ENVIRONMENT TILERY_TARGET=${target} LABELS long TIMEOUT 1800)
endforeach()
