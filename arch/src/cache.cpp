#include "tilery/arch/cache.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <cstdlib>
#include <utility>

#include "tilery/arch/error.hpp"
#include "tilery/arch/files.hpp"

namespace tilery::arch {
namespace {

constexpr size_t kSealBytes = 16;

std::string seal(std::string_view key, std::string_view bytes) {
  return fmt::format("{:016x}", hash(bytes, hash(key)));
}

}  // namespace

uint64_t hash(std::string_view bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

Digest& Digest::add(std::string_view part) {
  constexpr __uint128_t kPrime = __uint128_t{1} << 88 | 0x13b;
  __uint128_t state = (state_ ^ part.size()) * kPrime;
  for (const char byte : part) state = (state ^ static_cast<unsigned char>(byte)) * kPrime;
  state_ = state;
  return *this;
}

std::string Digest::hex() const {
  return fmt::format("{:016x}{:016x}", static_cast<uint64_t>(state_ >> 64),
                     static_cast<uint64_t>(state_));
}

std::optional<std::filesystem::path> cache_root() {
  for (const auto& [name, below] : {std::pair{"TILERY_CACHE_DIR", ""},
                                    {"XDG_CACHE_HOME", "tilery"},
                                    {"HOME", ".cache/tilery"}}) {
    const char* value = std::getenv(name);
    if (value == nullptr || *value == '\0') continue;
    std::error_code error;
    const std::filesystem::path folder = std::filesystem::absolute(value, error);
    if (!error) return folder / below;
  }
  return std::nullopt;
}

void write_sealed(const std::filesystem::path& path, std::string_view key, std::string bytes,
                  std::string_view what) {
  bytes += seal(key, bytes);
  write_file(path.string(), bytes, what);
}

std::optional<std::string> read_sealed(const std::filesystem::path& path, std::string_view key) {
  try {
    std::string bytes = read_file(path.string(), "cache entry");
    if (bytes.size() <= kSealBytes) return std::nullopt;
    const size_t size = bytes.size() - kSealBytes;
    if (!bytes.ends_with(seal(key, std::string_view(bytes).substr(0, size)))) return std::nullopt;
    bytes.resize(size);
    return bytes;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace tilery::arch
