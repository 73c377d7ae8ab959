tilery_test(arch_tests SOURCES *.cpp LIBRARIES Tilery::arch Tilery::compiler
                                               nlohmann_json::nlohmann_json)

add_test(NAME manual_tables_are_current
         COMMAND tilery-definitions check docs/isa.md docs/chips.md
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
add_test(NAME systemverilog_package_has_the_opcodes COMMAND tilery-definitions systemverilog)
set_tests_properties(systemverilog_package_has_the_opcodes PROPERTIES
  PASS_REGULAR_EXPRESSION "OPCODE_MATMUL = 8'd48,.*LOAD_SIZE_SLOT = 64'd5;.*endpackage")
