// Built models on disk, shared by every process of one user.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace tilery::rtl {

/// 128 bits of FNV-1a, against accidents rather than attacks.
class Digest {
 public:
  /// Where one part ends and the next begins counts too.
  Digest& add(std::string_view part);
  [[nodiscard]] std::string hex() const;

 private:
  __uint128_t state_ = __uint128_t{0x6c62272e07bb0142} << 64 | 0x62b821756295c58d;
};

/// `rtl` under `$TILERY_CACHE_DIR`, else `$XDG_CACHE_HOME/tilery`, else `~/.cache/tilery`.
std::filesystem::path cache_folder();

/// Builds in an empty folder, which is removed afterwards, and returns the shared object it made.
using Build = std::function<std::filesystem::path(const std::filesystem::path& scratch)>;

/// The shared object for `key`, built if it is missing or damaged. While another process builds
/// the same one, this waits and calls `pulse`, which may throw.
std::filesystem::path find_or_build(const std::string& key, const Build& build,
                                    const std::function<void()>& pulse);

}  // namespace tilery::rtl
