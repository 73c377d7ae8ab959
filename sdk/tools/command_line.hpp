// What the native tools share: flags, errors and exit status.
#pragma once

#include <boost/program_options/options_description.hpp>
#include <boost/program_options/variables_map.hpp>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tilery/arch/chip.hpp"
#include "tilery/compiler_settings.hpp"
#include "tilery/cost.hpp"

namespace tilery::tools {

namespace options = boost::program_options;

inline constexpr int kDone = 0;
inline constexpr int kCheckFailed = 1;
inline constexpr int kBadInput = 2;

/// Runs `body` on the arguments, and turns whatever it throws into a message and an exit status.
int run_tool(std::string_view name, int (*body)(std::span<char* const>), int argc, char** argv);

struct Command {
  std::string name;     ///< as typed, such as "tilery-sim run"
  std::string operand;  ///< what its one positional argument is, such as "EXE"; empty for none
  std::string help;     ///< printed above the options
  options::options_description flags{"Options", 100};
};

/// The value of a flag that takes one word, which the help calls `name`.
inline auto* text(const char* name) { return options::value<std::string>()->value_name(name); }

/// The operand is stored under its own name. Returns nothing once it has answered `--help` or
/// `--version`. Throws `Error`.
std::optional<options::variables_map> parse(Command command, std::span<char* const> arguments);
void print_version();
/// None for a flag that was not given.
std::vector<std::string> words_of(const options::variable_value& value);

/// Throws `Error` if `flag` is a file that one of these flags or operands names, by any path.
void check_output_is_no_input(const options::variables_map& given,
                              std::initializer_list<std::string> inputs,
                              const std::string& flag = "output");

/// `--chip` and `--set`.
void add_chip_flags(Command& command,
                    const char* set_help = "change a key of the chip; may be repeated");
/// The `compiler.*` keys go to `compiler` and the `cost.*` keys to `cost`. Either kind is refused
/// if its place is null.
Chip chosen_chip(const options::variables_map& given, CompilerSettings* compiler = nullptr,
                 CostSettings::Text* cost = nullptr);

}  // namespace tilery::tools
