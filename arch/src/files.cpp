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

std::string read_file(const std::string& path, std::string_view what) {
  const auto failure = [&](std::string_view reason) {
    return Error(fmt::format("cannot read the {} '{}': {}", what, path, reason));
  };
  std::error_code error;
  const auto status = std::filesystem::status(path, error);
  if (error) throw failure(error.message());
  if (!std::filesystem::is_regular_file(status)) throw failure("it is not a regular file");
  const auto size = std::filesystem::file_size(path, error);
  if (error) throw failure(error.message());
  std::ifstream file(path, std::ios::binary);
  if (!file) throw failure(std::strerror(errno));
  std::string bytes(size, '\0');
  if (!file.read(bytes.data(), static_cast<std::streamsize>(size))) throw failure("it ended early");
  return bytes;
}

void write_file(const std::string& path, std::string_view bytes, std::string_view what) {
  static std::atomic<int> serial;
  std::error_code error;
  // Renaming over a device, a pipe or a link would replace it, so those are written through.
  const auto status = std::filesystem::symlink_status(path, error);
  const bool in_place =
      std::filesystem::exists(status) && !std::filesystem::is_regular_file(status);
  const std::string draft =
      in_place ? path : fmt::format("{}.{}-{}.part", path, getpid(), serial++);
  std::ofstream file(draft, std::ios::binary);
  file.write(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  file.close();
  error = file ? std::error_code() : std::error_code(errno, std::generic_category());
  if (!error && !in_place) std::filesystem::rename(draft, path, error);
  if (!error) return;
  std::error_code ignored;
  if (!in_place) std::filesystem::remove(draft, ignored);
  throw Error(fmt::format("cannot write the {} '{}': {}", what, path, error.message()));
}

}  // namespace tilery::arch
