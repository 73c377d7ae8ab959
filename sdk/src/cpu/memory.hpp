#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace tilery::cpu {

/// Uninitialised memory, aligned to a cache line. Throws `std::bad_alloc`. The process keeps up to
/// 64 MiB of what was last released, because fresh pages cost more than a map over them does.
std::shared_ptr<std::byte> allocate(int64_t bytes);

}  // namespace tilery::cpu
