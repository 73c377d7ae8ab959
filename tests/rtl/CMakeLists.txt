# The RTL against the simulator. TILERY_SEEDS=FIRST:COUNT and TILERY_CHIP=FILE choose the cases.
tilery_test_program(rtl_tests SOURCES *.cpp LIBRARIES conformance_support end_to_end_support)

add_test(NAME rtl.generators COMMAND rtl_tests --gtest_filter=Generators.*)
add_test(NAME rtl.tiny COMMAND rtl_tests --gtest_filter=Rtl.*:Cycles.*)
set_tests_properties(rtl.tiny PROPERTIES FIXTURES_REQUIRED tiny_rtl TIMEOUT 600)

# Each of these builds a core of its own.
file(GLOB chips CONFIGURE_DEPENDS chips/*.toml)
foreach(chip ${chips})
  cmake_path(GET chip STEM name)
  add_test(NAME rtl.${name} COMMAND rtl_tests --gtest_filter=Rtl.*)
  set_tests_properties(rtl.${name} PROPERTIES ENVIRONMENT TILERY_CHIP=${chip} LABELS long
                                              TIMEOUT 1800)
endforeach()
