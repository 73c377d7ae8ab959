add_library(end_to_end_support STATIC decoder_graph.cpp harness.cpp random_chip.cpp random_graph.cpp)
target_link_libraries(end_to_end_support PUBLIC Tilery::sdk fmt::fmt GTest::gtest)
target_include_directories(end_to_end_support PUBLIC ${PROJECT_SOURCE_DIR}/arch/src)
target_compile_options(end_to_end_support PRIVATE -O0)

tilery_test(end_to_end_tests SOURCES *_test.cpp LIBRARIES end_to_end_support Tilery::sdk)
