tilery_test(datapath_tests SOURCES *_test.cpp LIBRARIES Tilery::simulator conformance_support)

# Prints the datapath's speed on this host. Built only when asked for.
add_executable(datapath_speed EXCLUDE_FROM_ALL speed.cpp)
target_link_libraries(datapath_speed PRIVATE Tilery::simulator fmt::fmt)
target_include_directories(datapath_speed PRIVATE ${PROJECT_SOURCE_DIR}/simulator/src
                                                  ${PROJECT_SOURCE_DIR}/tests)
