// Over posix_spawn; docs/architecture.md says why Boost.Process does not serve.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace tilery::rtl {

struct Outcome {
  bool succeeded = false;
  std::string output;  ///< standard output and error together
};

/// Runs `command`, whose first word is a program's path, in `folder` and with no input. Its
/// environment gains `settings` ("NAME=value") and loses the variables that steer make. Calls
/// `poll` many times a second; if that throws or this process dies, the program and all that it
/// started are killed. Throws `Error` if it cannot start.
Outcome run(const std::vector<std::string>& command, const std::filesystem::path& folder = "/",
            const std::vector<std::string>& settings = {}, const std::function<void()>& poll = {});

}  // namespace tilery::rtl
