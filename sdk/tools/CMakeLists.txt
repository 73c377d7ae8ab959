find_package(Boost CONFIG REQUIRED COMPONENTS program_options)

add_library(tilery_tool_support STATIC command_line.cpp progress_bar.cpp)
target_include_directories(tilery_tool_support PUBLIC ../src)
target_link_libraries(tilery_tool_support PUBLIC Tilery::sdk Boost::program_options fmt::fmt)

add_executable(tilery-cc cc.cpp)
add_executable(tilery-sim sim.cpp sim_run.cpp)
foreach(tool tilery-cc tilery-sim)
  target_link_libraries(${tool} PRIVATE tilery_tool_support)
  set_target_properties(${tool} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endforeach()
