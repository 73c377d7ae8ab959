find_package(hwy CONFIG REQUIRED)
find_package(Threads REQUIRED)
find_package(tomlplusplus REQUIRED)
find_path(TILERY_SYSTEMC_INCLUDE_DIR tlm_utils/simple_target_socket.h REQUIRED)
find_library(TILERY_SYSTEMC_LIBRARY systemc REQUIRED)

tilery_layer(simulator src/datapath/kernels_simd.cpp)
target_include_directories(tilery_simulator SYSTEM PRIVATE ${TILERY_SYSTEMC_INCLUDE_DIR})
target_compile_definitions(tilery_simulator PRIVATE SC_CPLUSPLUS=${TILERY_SYSTEMC_STANDARD})
target_link_libraries(tilery_simulator
  PUBLIC Tilery::arch
  PRIVATE ${TILERY_SYSTEMC_LIBRARY} hwy::hwy Threads::Threads tomlplusplus::tomlplusplus)
# SystemC needs our `sc_main` even in a program that never opens a chip.
target_link_options(tilery_simulator INTERFACE LINKER:--undefined=sc_main)

# The timing model is slower when its scalar updates are paired in vector registers, and when its
# small structures are copied with x86's string instructions.
set(timing_options -fno-tree-slp-vectorize)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  list(APPEND timing_options -mstringop-strategy=libcall)
endif()
set(joined ${CMAKE_CURRENT_BINARY_DIR}/joined/tilery_simulator)
foreach(folder check core interconnect kernel memory)
  set_source_files_properties(${joined}/${folder}.cpp PROPERTIES COMPILE_OPTIONS "${timing_options}")
endforeach()

# The cost model's assumptions are compiled in, as the presets are.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/cost/assumptions.toml)
file(READ src/cost/assumptions.toml text)
file(CONFIGURE OUTPUT generated/assumptions.inc @ONLY
     CONTENT "// Generated from simulator/src/cost/assumptions.toml.\nR\"toml(@text@)toml\"\n")
set_source_files_properties(${joined}/cost.cpp PROPERTIES
                            INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/generated)
