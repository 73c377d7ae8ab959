find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(tilery_python NB_STATIC NB_SUPPRESS_WARNINGS)
tilery_join(tilery_python ${sources})
set_target_properties(tilery_python PROPERTIES OUTPUT_NAME _native)
target_include_directories(tilery_python PRIVATE ../src)
target_link_libraries(tilery_python PRIVATE Tilery::sdk Tilery::simulator Threads::Threads)

install(TARGETS tilery_python LIBRARY DESTINATION tilery COMPONENT python EXCLUDE_FROM_ALL)
