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
  # With relative paths, builds in different folders share their objects.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${TILERY_CCACHE})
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

# tilery_join(TARGET FILE...) compiles the files of each folder as one, joined/TARGET/FOLDER.cpp.
# Most of a file's time goes on the same headers and templates, so that is far quicker. In return,
# two files of a folder may not use the same private name.
function(tilery_join target)
  set(joined ${CMAKE_CURRENT_BINARY_DIR}/joined/${target})
  file(MAKE_DIRECTORY ${joined})
  file(REAL_PATH ${joined} base)
  set(units "")
  foreach(source ${ARGN})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME unit)
    file(REAL_PATH ${source} source)
    file(RELATIVE_PATH source ${base} ${source})
    string(APPEND text_of_${unit} "#include \"${source}\"\n")
    list(APPEND units ${unit})
  endforeach()
  list(REMOVE_DUPLICATES units)
  foreach(unit ${units})
    file(CONFIGURE OUTPUT ${joined}/${unit}.cpp CONTENT "@text_of_${unit}@" @ONLY)
    target_sources(${target} PRIVATE ${joined}/${unit}.cpp)
  endforeach()
  # GCC takes an included source for a header.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()

# tilery_layer(NAME [FILE...]) makes the library Tilery::NAME from this folder's src/ and include/.
# The files named are compiled apart from their folders. A layer sees only the headers of those it
# links, so an include that runs the wrong way fails to build.
function(tilery_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
  list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ OUTPUT_VARIABLE apart)
  list(REMOVE_ITEM sources ${apart})
  add_library(tilery_${name} STATIC ${apart})
  tilery_join(tilery_${name} ${sources})
  add_library(Tilery::${name} ALIAS tilery_${name})
  set_target_properties(tilery_${name} PROPERTIES EXPORT_NAME ${name})
  target_compile_features(tilery_${name} PUBLIC cxx_std_20)
  target_include_directories(tilery_${name}
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
    PRIVATE src)
  target_link_libraries(tilery_${name} PRIVATE fmt::fmt)
endfunction()
