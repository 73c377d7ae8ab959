tilery_test(tensor_file_tests SOURCES tensor_files_test.cpp LIBRARIES Tilery::sdk)

tilery_test(tools_tests SOURCES tools_test.cpp LIBRARIES Tilery::sdk)
target_compile_definitions(tools_tests PRIVATE TILERY_TOOLS="$<TARGET_FILE_DIR:tilery-sim>")
add_dependencies(tools_tests tilery-cc tilery-sim tilery-rtl)
