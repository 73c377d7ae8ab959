# Makes the `sanitize` preset quick enough to run with every change. Optimising instrumented code
# more than doubles the time to compile it, so only the loops where tests spend their time are
# optimised. The rest shares precompiled headers.

set(hot_sources
    "joined/(tilery_arch/(src|latency)|tilery_sdk/cpu|conformance_support/support)\\.cpp"
    "joined/tilery_compiler/(attention|cost|fuse|lower|nest|tile_ir)\\.cpp"
    "joined/tilery_simulator/(check|core|datapath|kernel|memory|values)\\.cpp"
    "src/(cpu|datapath)/")
list(JOIN hot_sources "|" hot_sources)

set(library_headers <algorithm> <array> <bit> <cmath> <filesystem> <functional> <map> <memory>
                    <numeric> <optional> <set> <span> <string> <variant> <vector> <fmt/format.h>)
set(test_headers ${library_headers} <random> <gmock/gmock.h>)

file(CONFIGURE OUTPUT empty.cpp CONTENT "")
foreach(headers library_headers test_headers)
  add_library(${headers} OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
  target_link_libraries(${headers} PRIVATE fmt::fmt)
  target_precompile_headers(${headers} PRIVATE ${${headers}})
endforeach()
target_compile_definitions(test_headers PRIVATE GTEST_HAS_PTHREAD=1) # as GoogleTest's users do

function(tilery_hasten target headers)
  # Clang gives these wrongly: one inside GCC 12's library, one for a variable that a lambda changes.
  target_compile_options(${target} PRIVATE -Wno-deprecated-declarations -Wno-for-loop-analysis)

  target_precompile_headers(${target} REUSE_FROM ${headers})
  # A program would have -fPIE, which the headers were not compiled with.
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${target} PRIVATE -fPIC)

  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "${hot_sources}")
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder})
    set_property(SOURCE ${source} DIRECTORY ${folder} APPEND PROPERTY COMPILE_OPTIONS -O1)
    set_property(SOURCE ${source} DIRECTORY ${folder} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
  endforeach()
endfunction()

function(tilery_hasten_below parent headers)
  get_directory_property(folders DIRECTORY ${parent} SUBDIRECTORIES)
  foreach(folder ${folders})
    set(used ${headers})
    if(folder STREQUAL "${PROJECT_SOURCE_DIR}/tests")
      set(used test_headers)
    endif()
    get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
    foreach(target ${targets})
      get_target_property(sources ${target} SOURCES)
      if(sources)
        tilery_hasten(${target} ${used})
      endif()
    endforeach()
    tilery_hasten_below(${folder} ${used})
  endforeach()
endfunction()

tilery_hasten_below(${PROJECT_SOURCE_DIR} library_headers)
