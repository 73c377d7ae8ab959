# Compiler settings, and the helper that declares a layer.

include(GNUInstallDirs)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

find_program(TILERY_CCACHE ccache)
if(TILERY_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${TILERY_CCACHE})
endif()

# The chip's arithmetic is specified to the bit, so the host compiler must not fuse any of it.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off
                    -fno-semantic-interposition)

# With its bit-test instructions, GCC 12.2 miscompiles a comparison of two bits of one word. At -O1
# that made the compiler merge a reduced axis with a kept one.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13
   AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_compile_options(-mtune-ctrl=^use_bt)
endif()

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

# tilery_layer(NAME) makes the library Tilery::NAME from this folder's src/ and include/. A layer
# sees only the headers of those it links, so an include that runs the wrong way fails to build.
function(tilery_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
  add_library(tilery_${name} STATIC ${sources})
  add_library(Tilery::${name} ALIAS tilery_${name})
  set_target_properties(tilery_${name} PROPERTIES EXPORT_NAME ${name})
  target_compile_features(tilery_${name} PUBLIC cxx_std_20)
  target_include_directories(tilery_${name}
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
    PRIVATE src)
  target_link_libraries(tilery_${name} PRIVATE fmt::fmt)
endfunction()
