tilery_layer(sdk)
target_include_directories(tilery_sdk SYSTEM PRIVATE ${TILERY_OPENBLAS_INCLUDE_DIR})
target_link_libraries(tilery_sdk
  PUBLIC Tilery::compiler Tilery::driver
  PRIVATE Tilery::simulator Tilery::rtl ${TILERY_OPENBLAS_LIBRARY}
          $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
set_source_files_properties(src/version.cpp PROPERTIES
                            COMPILE_DEFINITIONS TILERY_VERSION="${PROJECT_VERSION}")

# Cached executables are keyed on these sources. The simulator's count because it ranks mappings.
set(patterns src/compiling/*.?pp src/runtime/*.?pp)
foreach(layer arch compiler driver simulator)
  list(APPEND patterns ${PROJECT_SOURCE_DIR}/${layer}/*.?pp)
endforeach()
file(GLOB_RECURSE hashed CONFIGURE_DEPENDS ${patterns})
add_custom_command(
  OUTPUT generated/source_hash.cpp
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=generated/source_hash.cpp -DROOT=${PROJECT_SOURCE_DIR}
          "-DFILES=${hashed}" -P ${CMAKE_CURRENT_SOURCE_DIR}/HashSources.cmake
  DEPENDS HashSources.cmake ${hashed}
  COMMENT "Hashing the compiler's sources"
  VERBATIM)
target_sources(tilery_sdk PRIVATE generated/source_hash.cpp)

add_subdirectory(tools)
if(TILERY_PYTHON)
  add_subdirectory(python)
endif()
