# Shortcuts need long launches, so scripts/test runs these from the release build.
if(NOT TILERY_SANITIZE)
  tilery_test(shortcut_tests SOURCES *.cpp LIBRARIES end_to_end_support Tilery::sdk)
  target_include_directories(shortcut_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests/compiler/end_to_end)
endif()
