#include "tilery/arch/files.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "tilery/arch/error.hpp"

namespace tilery::arch {
namespace {

/// The file that a draft of `path` must replace; empty if it has to be written through.
std::filesystem::path replaced_file(std::filesystem::path path) {
  namespace fs = std::filesystem;
  constexpr int kMaxLinks = 40;
  std::error_code error;
  for (int links = 0; links < kMaxLinks; ++links) {
    const fs::file_status status = fs::symlink_status(path, error);
    if (!fs::is_symlink(status)) {
      return !fs::exists(status) || fs::is_regular_file(status) ? path : fs::path();
    }
    // /dev/stdout leads here. Such a link stands for an open file, whatever name it shows.
    if (fs::canonical(path.parent_path(), error).string().starts_with("/proc/")) break;
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  return {};
}

[[noreturn]] void cannot_write(const std::string& path, std::string_view what, int code) {
  throw Error(fmt::format("cannot write the {} '{}': {}", what, path, std::strerror(code)));
}

}  // namespace

std::string read_file(const std::string& path, std::string_view what, uint64_t max_bytes) {
  const auto failure = [&](std::string_view reason) {
    return Error(fmt::format("cannot read the {} '{}': {}", what, path, reason));
  };
  std::error_code error;
  const auto status = std::filesystem::status(path, error);
  if (error) throw failure(error.message());
  if (!std::filesystem::is_regular_file(status)) throw failure("it is not a regular file");
  const auto size = std::filesystem::file_size(path, error);
  if (error) throw failure(error.message());
  if (size > max_bytes) {
    throw failure(fmt::format("it has {} bytes, and the limit is {}", size, max_bytes));
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) throw failure(std::strerror(errno));
  std::string bytes(size, '\0');
  if (!file.read(bytes.data(), static_cast<std::streamsize>(size))) throw failure("it ended early");
  return bytes;
}

Draft::Draft(const std::string& path) : target_(replaced_file(path)) {
  static std::atomic<int> serial;
  draft_ = target_.empty() ? path : fmt::format("{}.{}-{}.part", target_, getpid(), serial++);
}

Draft::~Draft() {
  if (!target_.empty()) unlink(draft_.c_str());
}

std::error_code Draft::publish() const {
  if (target_.empty()) return {};
  std::error_code error;
  const auto old = std::filesystem::status(target_, error);
  if (!error) std::filesystem::permissions(draft_, old.permissions(), error);
  std::filesystem::rename(draft_, target_, error);
  return error;
}

void check_writable(const std::string& path, std::string_view what) {
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  if (!std::filesystem::status_known(status)) cannot_write(path, what, error.value());
  if (std::filesystem::is_directory(status)) cannot_write(path, what, EISDIR);
  const std::filesystem::path target = replaced_file(path);
  const std::string changed = target.empty() ? path : (target.parent_path() / ".").string();
  if (access(changed.c_str(), W_OK) != 0) cannot_write(path, what, errno);
}

void write_file(const std::string& path, std::string_view bytes, std::string_view what) {
  const Draft draft(path);
  std::ofstream file(draft.path(), std::ios::binary);
  file.write(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  file.close();
  if (!file) cannot_write(path, what, errno);
  if (const std::error_code error = draft.publish()) cannot_write(path, what, error.value());
}

}  // namespace tilery::arch
