#include "builder/cache.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "builder/descriptor.hpp"
#include "tilery/arch/cache.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/files.hpp"

namespace tilery::rtl {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const fs::path& folder, const std::string& reason) {
  throw Error(fmt::format(
      "cannot use the cache '{}': {}; set TILERY_CACHE_DIR to a folder that can be written",
      folder.string(), reason));
}

/// The loader ignores the seal at a file's end. Loading a damaged one could crash the process.
bool is_whole(const fs::path& path, const std::string& key) {
  return arch::read_sealed(path, key).has_value();
}

/// A folder of its own inside `parent`, which it removes whole. The tools of a build whose owner
/// was killed may still be writing beside it.
class Scratch {
 public:
  explicit Scratch(const fs::path& parent) : parent_(parent), path_(parent / "XXXXXX") {
    std::error_code ignored;
    fs::create_directory(parent, ignored);
    if (mkdtemp(path_.data()) == nullptr) fail(parent.parent_path(), std::strerror(errno));
  }
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(parent_, ignored);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  [[nodiscard]] fs::path path() const { return path_; }

 private:
  fs::path parent_;
  std::string path_;
};

}  // namespace

fs::path cache_folder() {
  if (const auto root = arch::cache_root()) return *root / "rtl";
  throw Error("the target 'rtl' has nowhere to keep its builds; set TILERY_CACHE_DIR or HOME");
}

fs::path find_or_build(const std::string& key, const Build& build,
                       const std::function<void()>& poll) {
  const fs::path folder = cache_folder();
  fs::path path = folder / (key + ".so");
  if (is_whole(path, key)) return path;

  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail(folder, error.message());
  const Descriptor lock(
      ::open((folder / (key + ".lock")).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (lock.get() < 0) fail(folder, std::strerror(errno));
  while (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK && errno != EINTR) fail(folder, std::strerror(errno));
    poll();
    std::this_thread::sleep_for(std::chrono::milliseconds(40));
  }
  if (is_whole(path, key)) return path;

  const Scratch scratch(folder / (key + ".build"));
  arch::write_sealed(path, key, arch::read_file(build(scratch.path()).string(), "built model"),
                     "built model");
  return path;
}

}  // namespace tilery::rtl
