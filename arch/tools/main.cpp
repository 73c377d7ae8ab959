// Developers' tool: writes the definitions in arch/ into the manual.
#include <iostream>
#include <string>
#include <vector>

#include "definitions.hpp"
#include "tilery/arch/files.hpp"

int main(int argc, char** argv) try {
  using namespace tilery::arch;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const std::string command = arguments.empty() ? "" : arguments[0];
  if ((command != "update" && command != "check") || arguments.size() < 2) {
    std::cerr << "usage: tilery-definitions update PAGE.md... | check PAGE.md...\n";
    return 2;
  }
  for (size_t i = 1; i < arguments.size(); ++i) {
    const std::string page = read_file(arguments[i], "page");
    const std::string fresh = refresh_tables(page);
    if (fresh == page) continue;
    if (command == "check") {
      std::cerr << "out of date; run: tilery-definitions update " << arguments[i] << "\n";
      return 1;
    }
    write_file(arguments[i], fresh, "page");
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "tilery-definitions: " << error.what() << "\n";
  return 2;
}
