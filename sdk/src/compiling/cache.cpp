#include "compiling/cache.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <ctime>
#include <vector>

#include "tilery/arch/cache.hpp"
#include "tilery/arch/error.hpp"

namespace tilery::compiling {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kDefaultMebibytes = 512;
// Each new entry lists the folder, which must stay quick however small the entries are.
constexpr size_t kMaxEntries = 4096;
// A draft this old was left by a process that was killed.
constexpr time_t kAbandonedSeconds = 3600;
constexpr std::string_view kExtension = ".entry";

int64_t capacity_in_mebibytes() {
  const char* value = std::getenv("TILERY_CACHE_MIB");
  if (value == nullptr || *value == '\0') return kDefaultMebibytes;
  const std::string_view text = value;
  uint32_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  if (error != std::errc() || end != text.data() + text.size()) {
    throw Error(fmt::format(
        "TILERY_CACHE_MIB is a whole number of mebibytes, or 0 for no cache, not '{}'", text));
  }
  return size;
}

// An entry is this and its bytes. A compilation's are the mappings, a zero byte and the executable.
std::string preamble(const std::string& key) {
  return fmt::format("tilery cache 1\n{}\n{}", key.size(), key);
}

}  // namespace

std::optional<Cache> Cache::open() {
  const int64_t mebibytes = capacity_in_mebibytes();
  const std::optional<fs::path> root = arch::cache_root();
  if (mebibytes == 0 || !root) return std::nullopt;
  return Cache(*root / "executables", mebibytes << 20);
}

fs::path Cache::path_of(const std::string& key) const {
  return folder_ / fmt::format("{:016x}{}", arch::hash(key), kExtension);
}

std::optional<compiler::Compilation> Cache::find(const std::string& key) const {
  const std::optional<std::string> bytes = find_bytes(key);
  if (!bytes) return std::nullopt;
  const size_t divide = bytes->find('\0');
  try {
    return compiler::Compilation{
        Executable::deserialize(std::string_view(*bytes).substr(divide + 1)),
        bytes->substr(0, divide)};
  } catch (const Error&) {
    return std::nullopt;
  }
}

void Cache::keep(const std::string& key, const compiler::Compilation& compilation) const {
  keep_bytes(key, compilation.mappings + '\0' + compilation.executable.serialize());
}

std::optional<std::string> Cache::find_bytes(const std::string& key) const {
  const fs::path path = path_of(key);
  std::optional<std::string> entry = arch::read_sealed(path, "");
  const std::string start = preamble(key);
  if (!entry || !entry->starts_with(start)) return std::nullopt;
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);  // it has been used
  entry->erase(0, start.size());
  return entry;
}

void Cache::keep_bytes(const std::string& key, const std::string& bytes) const {
  std::string entry = preamble(key) + bytes;
  if (std::ssize(entry) >= capacity_) return;
  std::error_code ignored;
  fs::create_directories(folder_, ignored);
  try {
    arch::write_sealed(path_of(key), "", std::move(entry), "cache entry");
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next use compiles again
  }
  evict();
}

void Cache::evict() const {
  struct File {
    std::pair<time_t, int64_t> used;
    int64_t bytes;
    fs::path path;
  };
  std::vector<File> files;
  std::error_code error;
  std::error_code ignored;
  for (fs::directory_iterator it(folder_, error), end; !error && it != end; it.increment(error)) {
    const fs::path& path = it->path();
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0) continue;  // another process has just evicted it
    if (path.extension() == kExtension) {
      files.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, status.st_size, path});
    } else if (path.extension() == ".part" &&
               std::time(nullptr) - status.st_mtim.tv_sec > kAbandonedSeconds) {
      fs::remove(path, ignored);
    }
  }
  std::ranges::sort(files, std::greater(), &File::used);
  int64_t bytes = 0;
  for (size_t i = 0; i < files.size(); ++i) {
    bytes += files[i].bytes;
    if (bytes > capacity_ || i >= kMaxEntries) fs::remove(files[i].path, ignored);
  }
}

}  // namespace tilery::compiling
