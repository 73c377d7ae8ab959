// Built models on disk, shared by every process of one user.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace tilery::rtl {

/// `rtl` under `arch::cache_root`. Throws `Error` if there is none.
std::filesystem::path cache_folder();

/// Builds in an empty folder, which is removed afterwards, and returns the shared object it made.
using Build = std::function<std::filesystem::path(const std::filesystem::path& scratch)>;

/// The shared object for `key`, built if it is missing or damaged. While another process builds
/// the same one, this waits and calls `poll`, which may throw.
std::filesystem::path find_or_build(const std::string& key, const Build& build,
                                    const std::function<void()>& poll);

}  // namespace tilery::rtl
