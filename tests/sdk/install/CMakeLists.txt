add_test(NAME Install.ServesASeparateProject
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DBUILD=${PROJECT_BINARY_DIR}
          -DGENERATOR=${CMAKE_GENERATOR} -DCOMPILER=${CMAKE_CXX_COMPILER}
          "-DFLAGS=${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_RELEASE} -O0"
          -P ${CMAKE_CURRENT_SOURCE_DIR}/install_and_use.cmake)
set_tests_properties(Install.ServesASeparateProject PROPERTIES ENVIRONMENT TILERY_CACHE_MIB=0)

add_test(NAME Install.NamesMissingPackages
  COMMAND ${CMAKE_COMMAND} --fresh -S ${PROJECT_SOURCE_DIR} -B missing -G ${CMAKE_GENERATOR}
          -DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON -DCMAKE_DISABLE_FIND_PACKAGE_hwy=ON)
set_tests_properties(Install.NamesMissingPackages PROPERTIES
                     PASS_REGULAR_EXPRESSION "sudo apt-get install libfmt-dev libhwy-dev\n")
