add_library(test_rig STATIC rig.cpp)
target_link_libraries(test_rig PUBLIC Tilery::simulator Tilery::compiler GTest::gtest)
target_include_directories(test_rig PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(test_rig PRIVATE -O0)

tilery_test(simulator_tests SOURCES timing/*.cpp model/*.cpp serving/*.cpp
            LIBRARIES test_rig Tilery::simulator)
