# Looks for every system package at once, so that one message names all that are missing.

# tilery_need(DEBIAN_PACKAGE find_package arguments...)
macro(tilery_need debian_package name)
  find_package(${name} QUIET ${ARGN})
  if(NOT ${name}_FOUND)
    list(APPEND missing ${debian_package})
  endif()
endmacro()

# For the libraries that have no CMake package.
macro(tilery_need_library debian_package name library header)
  find_path(TILERY_${name}_INCLUDE_DIR ${header} PATH_SUFFIXES ${library})
  find_library(TILERY_${name}_LIBRARY ${library})
  if(NOT TILERY_${name}_INCLUDE_DIR OR NOT TILERY_${name}_LIBRARY)
    list(APPEND missing ${debian_package})
  endif()
endmacro()

block()
  set(missing "")
  tilery_need(libfmt-dev fmt)
  tilery_need(nlohmann-json3-dev nlohmann_json)
  tilery_need(libtomlplusplus-dev tomlplusplus)
  tilery_need(libhwy-dev hwy CONFIG)
  tilery_need(libboost-program-options-dev Boost CONFIG COMPONENTS program_options)
  tilery_need_library(libsystemc-dev SYSTEMC systemc tlm_utils/simple_target_socket.h)
  if(TILERY_PYTHON)
    tilery_need(python3-dev Python COMPONENTS Interpreter Development.Module)
  endif()
  if(TILERY_TESTS)
    tilery_need("libgtest-dev;libgmock-dev" GTest)
    if(GTest_FOUND AND NOT TARGET GTest::gmock)
      list(APPEND missing libgmock-dev)
    endif()
  endif()

  if(missing)
    list(JOIN missing " " missing)
    message(FATAL_ERROR "Tilery needs system packages that are not installed. "
                        "On Debian or Ubuntu, run:\n  sudo apt-get install ${missing}\n")
  endif()
endblock()

# SystemC links only with code that claims the C++ standard it was built as, which a symbol names.
block(PROPAGATE TILERY_SYSTEMC_STANDARD)
  set(symbol "sc_api_version_[0-9_]+cxx([0-9]+)")
  file(STRINGS ${TILERY_SYSTEMC_LIBRARY} found REGEX ${symbol} LIMIT_COUNT 1)
  if(NOT found MATCHES ${symbol})
    message(FATAL_ERROR "${TILERY_SYSTEMC_LIBRARY} does not say which C++ standard it was built "
                        "as. Tilery needs SystemC 2.3.4 or later.\n")
  endif()
  set(TILERY_SYSTEMC_STANDARD ${CMAKE_MATCH_1}L)
endblock()
