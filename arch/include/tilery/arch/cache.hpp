// Internal. What the caches on disk have in common.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace tilery::arch {

/// XXH3, against accidents rather than attacks. To hash several parts, seed each with the last
/// hash.
uint64_t hash(std::string_view bytes, uint64_t seed = 0);

/// 128 bits of FNV-1a, only for the graph's id in a mappings file, whose value is released.
class Digest {
 public:
  /// Where one part ends and the next begins counts too.
  Digest& add(std::string_view part);
  [[nodiscard]] std::string hex() const;

 private:
  __uint128_t state_ = __uint128_t{0x6c62272e07bb0142} << 64 | 0x62b821756295c58d;
};

/// The first that is set of `$TILERY_CACHE_DIR`, `$XDG_CACHE_HOME/tilery` and `~/.cache/tilery`.
std::optional<std::filesystem::path> cache_root();

/// Writes `bytes`, then a hash of them and `key`, all at once or not at all. Throws `Error`.
void write_sealed(const std::filesystem::path& path, std::string_view key, std::string bytes,
                  std::string_view what);
/// The bytes that were sealed with `key`; nothing if the file is missing or damaged.
std::optional<std::string> read_sealed(const std::filesystem::path& path, std::string_view key);

}  // namespace tilery::arch
