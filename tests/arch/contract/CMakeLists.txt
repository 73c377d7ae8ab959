tilery_test(arch_tests SOURCES *.cpp LIBRARIES Tilery::arch Tilery::compiler
                                               nlohmann_json::nlohmann_json)

add_test(NAME manual_tables_are_current
         COMMAND tilery-definitions check docs/isa.md docs/chips.md
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
