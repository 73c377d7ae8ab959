#include "builder/process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <string_view>

#include "builder/descriptor.hpp"
#include "tilery/arch/error.hpp"

namespace tilery::rtl {
namespace {

[[noreturn]] void fail(const std::string& program, int error) {
  throw Error(fmt::format("cannot run '{}': {}", program, std::strerror(error)));
}

std::vector<char*> environment_with(const std::vector<std::string>& settings) {
  // The cache's key does not cover these, so they must not reach a build.
  constexpr std::array<std::string_view, 10> kDropped = {
      "MAKEFLAGS", "GNUMAKEFLAGS", "MFLAGS",  "MAKELEVEL", "MAKEFILES",
      "CPPFLAGS",  "CXXFLAGS",     "LDFLAGS", "LDLIBS",    "OPT"};
  std::vector<char*> kept;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::strcspn(*entry, "="));
    const auto sets_it = [&](std::string_view setting) {
      return setting.substr(0, setting.find('=')) == name;
    };
    if (std::ranges::count(kDropped, name) == 0 && std::ranges::none_of(settings, sets_it)) {
      kept.push_back(*entry);
    }
  }
  for (const std::string& setting : settings) kept.push_back(const_cast<char*>(setting.c_str()));
  kept.push_back(nullptr);
  return kept;
}

struct Pipe {
  Descriptor reader;
  Descriptor writer;
};

Pipe make_pipe(const std::string& program) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail(program, errno);
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

/// A negative `input` or `output` is /dev/null. A `group` of 0 starts a new one.
pid_t spawn(const std::vector<std::string>& command, const std::filesystem::path& folder,
            const std::vector<std::string>& settings, int input, int output, pid_t group) {
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(),
                         [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  const std::vector<char*> environment = environment_with(settings);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (input >= 0) posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  if (output >= 0) posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  if (input < 0) posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  if (output < 0)
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setpgroup(&attributes, group);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &actions, &attributes, arguments.data(),
                                environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail(command[0], error);
  return child;
}

/// Until every process that holds the pipe's other end is gone.
std::string read_all(int pipe, const std::function<void()>& poll) {
  constexpr int kPollMilliseconds = 40;
  std::string text;
  for (;;) {
    if (poll) poll();
    pollfd watched{pipe, POLLIN, 0};
    if (::poll(&watched, 1, kPollMilliseconds) <= 0) continue;
    std::array<char, 16384> buffer;
    const ssize_t count = read(pipe, buffer.data(), buffer.size());
    if (count > 0) {
      text.append(buffer.data(), count);
    } else if (count == 0 || errno != EINTR) {
      return text;
    }
  }
}

bool exits_cleanly(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    // A program that ignores SIGCHLD gets no status, and must judge by what the child made.
    if (errno != EINTR) return true;
  }
  return status == 0;
}

/// A process group that does not outlive this process, however that ends: its leader waits for a
/// pipe from here to close, and then kills the group.
class Group {
 public:
  Group()
      : lifeline_(make_pipe(kShell)),
        leader_(spawn({kShell, "-c", "read -r line; kill -s KILL 0"}, "/", {},
                      lifeline_.reader.get(), -1, 0)) {}
  ~Group() {
    end();
    exits_cleanly(leader_);
  }
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;

  [[nodiscard]] pid_t id() const { return leader_; }
  void end() const { kill(-leader_, SIGKILL); }

 private:
  static constexpr const char* kShell = "/bin/sh";

  Pipe lifeline_;
  pid_t leader_;
};

}  // namespace

Outcome run(const std::vector<std::string>& command, const std::filesystem::path& folder,
            const std::vector<std::string>& settings, const std::function<void()>& poll) {
  const Group group;
  Pipe output = make_pipe(command[0]);
  const pid_t child = spawn(command, folder, settings, -1, output.writer.get(), group.id());
  output.writer.close();

  Outcome outcome;
  try {
    outcome.output = read_all(output.reader.get(), poll);
  } catch (...) {
    group.end();
    exits_cleanly(child);
    throw;
  }
  outcome.succeeded = exits_cleanly(child);
  return outcome;
}

}  // namespace tilery::rtl
