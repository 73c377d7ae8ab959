// Executables, and what front ends have captured, on disk, shared by every process of one user.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "tilery/compiler/tuning.hpp"

namespace tilery::compiling {

/// An entry appears whole or not at all, so no process waits for another: two that want the same
/// one both compile it. It holds its whole key, so two keys with one digest cannot be confused.
/// Nothing that is wrong on the disk is an error.
class Cache {
 public:
  /// The one that the environment asks for now, if any. Throws `Error` if `$TILERY_CACHE_MIB` is
  /// not a size.
  static std::optional<Cache> open();

  Cache(std::filesystem::path folder, int64_t capacity)
      : folder_(std::move(folder)), capacity_(capacity) {}

  [[nodiscard]] std::optional<compiler::Compilation> find(const std::string& key) const;
  /// Then evicts the least recently used until the rest are within `capacity` bytes.
  void keep(const std::string& key, const compiler::Compilation& compilation) const;

  /// The same for any bytes.
  [[nodiscard]] std::optional<std::string> find_bytes(const std::string& key) const;
  void keep_bytes(const std::string& key, const std::string& bytes) const;

 private:
  [[nodiscard]] std::filesystem::path path_of(const std::string& key) const;
  void evict() const;

  std::filesystem::path folder_;
  int64_t capacity_;
};

}  // namespace tilery::compiling
