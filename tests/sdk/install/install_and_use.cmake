# Installs the build in BUILD, moves the installation, and builds and runs the consumer against it.

set(scratch ${CMAKE_CURRENT_BINARY_DIR}/scratch)
file(REMOVE_RECURSE ${scratch})

function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${scratch}/first)
file(RENAME ${scratch}/first ${scratch}/prefix)
run(${scratch}/prefix/bin/tilery-cc --version)
run(${scratch}/prefix/bin/tilery-sim --version)
run(${scratch}/prefix/bin/tilery-rtl --chip tiny -o ${scratch}/core)

run(${CMAKE_COMMAND} -S ${SOURCE}/tests/sdk/consumer -B ${scratch}/consumer -G ${GENERATOR}
    -DCMAKE_PREFIX_PATH=${scratch}/prefix -DCMAKE_CXX_COMPILER=${COMPILER} -DCMAKE_CXX_FLAGS=${FLAGS})
run(${CMAKE_COMMAND} --build ${scratch}/consumer)
run(${CMAKE_CTEST_COMMAND} --test-dir ${scratch}/consumer --output-on-failure --no-tests=error)

file(REMOVE_RECURSE ${scratch})
