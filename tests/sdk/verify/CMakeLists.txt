tilery_test_program(verify_tests SOURCES *.cpp LIBRARIES Tilery::sdk Tilery::rtl Tilery::simulator)
target_compile_definitions(verify_tests PRIVATE TILERY_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

add_test(NAME verify.trace COMMAND verify_tests --gtest_filter=Completions.*:Monitor.*)
add_test(NAME verify.rtl COMMAND verify_tests --gtest_filter=Compare.*:Replay.*)
set_tests_properties(verify.rtl PROPERTIES FIXTURES_REQUIRED tiny_rtl TIMEOUT 600)
# Builds the core of planted_faults.txt, which tests/python/test_verify.py then finds in the cache.
add_test(NAME verify.rtl_planted COMMAND verify_tests --gtest_filter=Planted.*)
set_tests_properties(verify.rtl_planted PROPERTIES TIMEOUT 1800 COST 100)
