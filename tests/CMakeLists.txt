find_package(GTest REQUIRED)
include(GoogleTest)

add_library(test_settings OBJECT no_cache.cpp sanitizer_options.cpp)

# tilery_test_program(NAME SOURCES glob... LIBRARIES target...) makes one test program. Tests may
# include the internal headers of the libraries they link.
function(tilery_test_program name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_SOURCES})
  add_executable(${name})
  tilery_join(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES} test_settings fmt::fmt GTest::gmock
                                        GTest::gtest_main)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  foreach(library ${ARG_LIBRARIES})
    if(library MATCHES "^Tilery::(.*)")
      target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/${CMAKE_MATCH_1}/src)
    endif()
  endforeach()
  # Test bodies are many and run once: optimising them costs more than it saves.
  target_compile_options(${name} PRIVATE -O0)
  target_compile_definitions(${name} PRIVATE _GLIBCXX_ASSERTIONS
                                             $<$<BOOL:${TILERY_SANITIZE}>:TILERY_SANITIZE>)
endfunction()

# The same, and each of its tests becomes one of CTest's.
function(tilery_test name)
  tilery_test_program(${name} ${ARGN})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 300)
endfunction()

file(GLOB_RECURSE folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
foreach(folder ${folders})
  cmake_path(GET folder PARENT_PATH folder)
  if(folder AND NOT folder MATCHES "consumer")
    add_subdirectory(${folder})
  endif()
endforeach()
