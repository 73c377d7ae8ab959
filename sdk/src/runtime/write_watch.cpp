#include "runtime/write_watch.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <utility>

namespace tilery::runtime {
namespace {

/// Fewer are compared as quickly as the kernel answers.
constexpr size_t kMinWatchedBytes = 64 << 10;
/// Each can add two mappings to the process, which may have about 65,000.
constexpr size_t kMaxWatches = 8192;
/// Of a watch that nobody takes from.
constexpr size_t kMaxStretches = 1 << 16;

// PAGEMAP_SCAN, as in the kernel's admin-guide/mm/pagemap. Debian 12's headers predate it.
struct PageRun {
  uint64_t begin, end, categories;
};
struct PageScan {
  uint64_t size = sizeof(PageScan);
  uint64_t flags = 0, begin = 0, end = 0, walk_end = 0, runs = 0, max_runs = 0, max_pages = 0;
  uint64_t inverted = 0, all_of = 0, any_of = 0, returned = 0;
};
constexpr auto kScanPages = _IOWR('f', 16, PageScan);
constexpr uint64_t kProtectAgain = 1;
constexpr uint64_t kRefuseUnregistered = 2;
constexpr uint64_t kPageWritten = 1 << 1;
constexpr uint64_t kPageOfFile = 1 << 2;
constexpr uint64_t kPagePresent = 1 << 3;
constexpr uint64_t kAsynchronousProtection = 1 << 15 | 1 << 13;  // of unpopulated pages too

}  // namespace

/// The watched pages of one process. A page has one bit, so each scan tells every watch.
class WriteWatch::Pages {
 public:
  /// Never destroyed, as a watch may outlive static objects. A forked child makes its own: the
  /// descriptors that it inherits stand for its parent's memory.
  static Pages& of_this_process() {
    static std::atomic<Pages*> current = nullptr;
    Pages* pages = current;
    if (pages != nullptr && pages->is_of_this_process()) return *pages;
    auto fresh = std::make_unique<Pages>(pages);
    return current.compare_exchange_strong(pages, fresh.get()) ? *fresh.release() : *pages;
  }

  explicit Pages(const Pages* parent) : parent_(parent) {
    uffdio_api api{.api = UFFD_API, .features = kAsynchronousProtection, .ioctls = 0};
    is_usable_ = pagemap_ >= 0 && faults_ >= 0 && ioctl(faults_, UFFDIO_API, &api) == 0;
  }
  ~Pages() {
    close(faults_);
    close(pagemap_);
  }
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;

  [[nodiscard]] bool is_usable() const { return is_usable_; }
  [[nodiscard]] bool is_of_this_process() const { return process_ == getpid(); }

  bool enrol(WriteWatch& watch) {
    const std::lock_guard lock(mutex_);
    if (!is_usable_ || watches_.size() >= kMaxWatches) return false;
    watches_.push_back(&watch);
    return true;
  }

  void remove(const WriteWatch& watch) {
    const std::lock_guard lock(mutex_);
    std::erase(watches_, &watch);
    const auto meets = [&](const WriteWatch* other) {
      return other->meets(watch.first_page_, watch.end_page_);
    };
    uffdio_range range = range_of(watch);
    if (std::ranges::none_of(watches_, meets)) ioctl(faults_, UFFDIO_UNREGISTER, &range);
  }

  void include(WriteWatch& watch, Stretch stretch) {
    const std::lock_guard lock(mutex_);
    watch.add(stretch);
  }

  std::vector<Stretch> take(WriteWatch& watch) {
    const std::lock_guard lock(mutex_);
    if (!scan(watch)) {  // it is new, or its memory was mapped anew
      tell(watch.first_page_, watch.end_page_);
      uffdio_register request{
          .range = range_of(watch), .mode = UFFDIO_REGISTER_MODE_WP, .ioctls = 0};
      if (ioctl(faults_, UFFDIO_REGISTER, &request) == 0) scan(watch);
    }
    return std::exchange(watch.written_, {});
  }

 private:
  static uffdio_range range_of(const WriteWatch& watch) {
    return {watch.first_page_, watch.end_page_ - watch.first_page_};
  }

  /// Protects the watch's pages again, and tells of all but those that are known to be unwritten.
  bool scan(const WriteWatch& watch) {
    std::array<PageRun, 256> runs{};
    uintptr_t told = watch.first_page_;
    for (uintptr_t next = told; next < watch.end_page_;) {
      PageScan request{.flags = kProtectAgain | kRefuseUnregistered,
                       .begin = next,
                       .end = watch.end_page_,
                       .runs = reinterpret_cast<uintptr_t>(runs.data()),
                       .max_runs = runs.size(),
                       .returned = kPageWritten | kPageOfFile | kPagePresent};
      const int count = ioctl(pagemap_, kScanPages, &request);
      if (count < 0 || request.walk_end <= next) return false;
      for (const PageRun& run : std::span(runs).first(count)) {
        if (run.categories != kPagePresent) continue;
        tell(told, run.begin);
        told = std::max<uintptr_t>(told, run.end);
      }
      next = request.walk_end;
    }
    tell(told, watch.end_page_);
    return true;
  }

  void tell(uintptr_t begin, uintptr_t end) {
    if (begin >= end) return;
    for (WriteWatch* watch : watches_) {
      if (!watch->meets(begin, end)) continue;
      const uintptr_t first = std::max(begin, watch->first_page_);
      watch->add({first - watch->address_, std::min(end, watch->end_page_) - first});
    }
  }

  [[maybe_unused]] const Pages* parent_;  ///< so that a leak checker finds it
  const pid_t process_ = getpid();
  const int faults_ = static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY));
  const int pagemap_ = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  bool is_usable_ = false;
  std::mutex mutex_;
  std::vector<WriteWatch*> watches_;
};

WriteWatch::WriteWatch(std::span<const std::byte> bytes)
    : address_(reinterpret_cast<uintptr_t>(bytes.data())), bytes_(bytes.size()) {
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  first_page_ = (address_ + page - 1) / page * page;
  end_page_ = (address_ + bytes_) / page * page;
  if (bytes_ < kMinWatchedBytes || first_page_ >= end_page_) return;
  written_ = {{0, bytes_}};
  if (Pages& pages = Pages::of_this_process(); pages.enrol(*this)) pages_ = &pages;
}

WriteWatch::~WriteWatch() {
  if (pages_ != nullptr && pages_->is_of_this_process()) pages_->remove(*this);
}

bool WriteWatch::is_supported() { return Pages::of_this_process().is_usable(); }

bool WriteWatch::is_of(std::span<const std::byte> bytes) const {
  return reinterpret_cast<uintptr_t>(bytes.data()) == address_ && bytes.size() == bytes_ &&
         (pages_ == nullptr || pages_->is_of_this_process());
}

std::vector<WriteWatch::Stretch> WriteWatch::take() {
  if (pages_ == nullptr || !pages_->is_of_this_process()) return {{0, bytes_}};
  std::vector<Stretch> found = pages_->take(*this);
  found.push_back({0, first_page_ - address_});
  found.push_back({end_page_ - address_, address_ + bytes_ - end_page_});
  std::ranges::sort(found, {}, &Stretch::offset);
  std::vector<Stretch> joined;
  for (const auto& [offset, bytes] : found) {
    if (bytes == 0) continue;
    if (joined.empty() || offset > joined.back().offset + joined.back().bytes) {
      joined.push_back({.offset = offset});
    }
    joined.back().bytes = std::max(joined.back().bytes, offset + bytes - joined.back().offset);
  }
  return joined;
}

void WriteWatch::include(Stretch stretch) {
  if (pages_ != nullptr && pages_->is_of_this_process()) pages_->include(*this, stretch);
}

void WriteWatch::add(Stretch stretch) {
  if (written_.size() < kMaxStretches) return written_.push_back(stretch);
  written_ = {{0, bytes_}};
}

}  // namespace tilery::runtime
