#include "cpu/memory.hpp"

#include <algorithm>
#include <mutex>
#include <new>
#include <vector>

namespace tilery::cpu {
namespace {

constexpr std::align_val_t kAlignment{64};
constexpr int64_t kSmallestKept = 64 << 10;
constexpr int64_t kMaxKept = 64 << 20;

class Spares {
 public:
  Spares() { blocks_.reserve(kMaxKept / kSmallestKept); }  // so that `keep` cannot throw

  // The latest of this size, which is the likeliest to be in a cache; null if there is none.
  std::byte* take(int64_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(blocks_.rbegin(), blocks_.rend(), bytes, &Spare::bytes);
    if (found == blocks_.rend()) return nullptr;
    std::byte* const data = found->data;
    total_ -= bytes;
    blocks_.erase(std::next(found).base());
    return data;
  }

  void keep(std::byte* data, int64_t bytes) {
    const std::lock_guard lock(mutex_);
    for (total_ += bytes; total_ > kMaxKept; blocks_.erase(blocks_.begin())) {
      total_ -= blocks_.front().bytes;
      operator delete(blocks_.front().data, kAlignment);
    }
    blocks_.push_back({data, bytes});
  }

 private:
  struct Spare {
    std::byte* data;
    int64_t bytes;
  };

  std::mutex mutex_;
  std::vector<Spare> blocks_;  // the oldest first
  int64_t total_ = 0;
};

}  // namespace

std::shared_ptr<std::byte> allocate(int64_t bytes) {
  static Spares& spares = *new Spares;  // never destroyed: a thread may be running at exit
  const auto fresh = [=] {
    // The throwing form would end the process under AddressSanitizer.
    void* const data = operator new(bytes, kAlignment, std::nothrow);
    if (data == nullptr) throw std::bad_alloc();
    return static_cast<std::byte*>(data);
  };
  if (bytes < kSmallestKept || bytes > kMaxKept) {
    return {fresh(), [](std::byte* data) { operator delete(data, kAlignment); }};
  }
  std::byte* const spare = spares.take(bytes);
  return {spare != nullptr ? spare : fresh(), [=](std::byte* data) { spares.keep(data, bytes); }};
}

}  // namespace tilery::cpu
