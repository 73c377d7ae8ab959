tilery_layer(rtl)

# A core sits inside the simulator's platform, so this layer alone sees another's internal headers.
add_library(tilery_rtl_internals INTERFACE)
target_include_directories(tilery_rtl_internals INTERFACE src shim ../simulator/src)
target_include_directories(tilery_rtl_internals SYSTEM INTERFACE ${TILERY_SYSTEMC_INCLUDE_DIR})
target_compile_definitions(tilery_rtl_internals INTERFACE
                           $<TARGET_PROPERTY:tilery_simulator,COMPILE_DEFINITIONS>)
target_link_libraries(tilery_rtl
  PUBLIC Tilery::simulator
  PRIVATE $<BUILD_INTERFACE:tilery_rtl_internals> ${TILERY_SYSTEMC_LIBRARY} ${CMAKE_DL_LIBS})
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/joined/tilery_rtl/builder.cpp
                            PROPERTIES COMPILE_DEFINITIONS
                            TILERY_SYSTEMC_INCLUDE_DIR="${TILERY_SYSTEMC_INCLUDE_DIR}")

# The SystemVerilog and the shim are compiled in as text, so that nothing has to find a data folder.
# They are built only when a chip is opened, which is why clang-tidy never sees shim.cpp.
file(GLOB_RECURSE embedded CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     sv/*.sv shim/*.cpp shim/*.hpp shim/*.mk)
add_custom_command(
  OUTPUT generated/embedded.cpp
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=generated/embedded.cpp "-DFILES=${embedded}"
          -P ${CMAKE_CURRENT_SOURCE_DIR}/Embed.cmake
  DEPENDS Embed.cmake ${embedded}
  COMMENT "Embedding the SystemVerilog"
  VERBATIM)
target_sources(tilery_rtl PRIVATE generated/embedded.cpp)
