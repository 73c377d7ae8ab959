#include "tilery/driver/driver.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "allocator.hpp"
#include "queue.hpp"
#include "tilery/arch/address.hpp"

namespace tilery::driver {

namespace {

std::vector<int64_t> numbers_of(ChipRange chips) {
  std::vector<int64_t> numbers(chips.count);
  std::iota(numbers.begin(), numbers.end(), chips.first);
  return numbers;
}

std::shared_ptr<Allocator> make_allocator(Queue& queue, int64_t chips) {
  if (const uint64_t dram = queue.read_register(arch::Register::dram_capacity); dram > 0) {
    return std::make_shared<Allocator>(dram, chips, arch::kDramBase);
  }
  return std::make_shared<Allocator>(queue.read_register(arch::Register::shared_sram_size), chips,
                                     arch::kSharedSramBase);
}

}  // namespace

struct Memory::Block {
  Block(std::shared_ptr<Allocator> from, int64_t size, ChipRange on)
      : allocator(std::move(from)), bytes(size), chips(on), offset(allocator->allocate(size, on)) {}
  Block(std::shared_ptr<Allocator> owner, int64_t size, ChipRange on, int64_t place)
      : allocator(std::move(owner)), bytes(size), chips(on), offset(place), is_view(true) {}
  ~Block() {
    if (!is_view) allocator->release(offset, bytes, chips);
  }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  std::shared_ptr<Allocator> allocator;
  int64_t bytes;
  ChipRange chips;
  int64_t offset;
  bool is_view = false;  ///< of memory that was not allocated
};

int64_t Memory::address() const { return block_ ? block_->offset : 0; }
int64_t Memory::bytes() const { return block_ ? block_->bytes : 0; }
ChipRange Memory::chips() const { return block_ ? block_->chips : ChipRange(); }

Fence::Fence(std::shared_ptr<Queue> queue, std::shared_ptr<const Submission> submission)
    : queue_(std::move(queue)), submission_(std::move(submission)) {}

bool Fence::done() const { return submission_->done; }

Completion Fence::wait(const Progress& progress) const {
  queue_->wait(*submission_, progress);
  if (submission_->failure) std::rethrow_exception(submission_->failure);
  const auto& records = submission_->records;
  return {records[0], records[1], {records.begin() + 2, records.end()}};
}

Device::Device(std::unique_ptr<arch::Bus> bus) : Device(std::move(bus), Options{}) {}

Device::Device(std::unique_ptr<arch::Bus> bus, const Options& options)
    : queue_(std::make_shared<Queue>(std::move(bus), options.ring_entries)),
      chip_count_(static_cast<int64_t>(queue_->read_register(arch::Register::chip_count))),
      allocator_(make_allocator(*queue_, chip_count_)) {}

int64_t Device::core_count() const {
  return static_cast<int64_t>(queue_->read_register(arch::Register::core_count));
}
int64_t Device::dram_capacity() const {
  return static_cast<int64_t>(queue_->read_register(arch::Register::dram_capacity));
}
int64_t Device::free_bytes() const { return allocator_->free_bytes(); }

Memory Device::allocate(int64_t bytes) { return allocate(bytes, {0, chip_count_}); }

Memory Device::allocate(int64_t bytes, ChipRange chips) {
  if (bytes < 0) throw Error(fmt::format("cannot allocate {} bytes", bytes));
  if (chips.first < 0 || chips.count < 1 || chips.count > chip_count_ - chips.first) {
    throw Error(fmt::format("cannot allocate on {} chip(s) from chip {}: the device has {}",
                            chips.count, chips.first, chip_count_));
  }
  Memory memory;
  if (bytes > 0) memory.block_ = std::make_shared<const Memory::Block>(allocator_, bytes, chips);
  return memory;
}

Memory Device::shared_sram(int64_t bytes) const {
  if (bytes < 0) throw Error(fmt::format("shared SRAM cannot have {} bytes", bytes));
  Memory memory;
  memory.block_ = std::make_shared<const Memory::Block>(
      allocator_, bytes, ChipRange{0, chip_count_}, arch::kSharedSramBase);
  return memory;
}

void Device::check_owns(const Memory& memory) const {
  if (memory.block_ && memory.block_->allocator != allocator_) {
    throw Error("the memory belongs to another device");
  }
}

Fence Device::copy(arch::Command::Kind kind, const Memory& memory, HostData host, int64_t offset,
                   std::span<const int64_t> chips, int64_t parts) {
  check_owns(memory);
  if (chips.empty() || std::ranges::adjacent_find(chips, std::greater_equal()) != chips.end()) {
    throw Error("a transfer takes one chip or more, in rising order");
  }
  for (const int64_t chip : chips) {
    if (chip < 0 || chip >= chip_count_) {
      throw Error(fmt::format("there is no chip {}: the device has {}", chip, chip_count_));
    }
    if (memory.bytes() > 0 && !memory.chips().contains(chip)) {
      throw Error(fmt::format("the memory was not allocated on chip {}", chip));
    }
  }
  if (host.bytes % parts != 0) {
    throw Error(fmt::format("{} bytes are not {} equal parts", host.bytes, parts));
  }
  const int64_t bytes = host.bytes / parts;
  if (offset < 0 || bytes < 0 || bytes > memory.bytes() - offset) {
    throw Error(fmt::format("a transfer of {} bytes at offset {} does not fit a block of {} bytes",
                            bytes, offset, memory.bytes()));
  }
  const auto submission = std::make_shared<Submission>();
  arch::Command& command = submission->command;
  command.kind = kind;
  command.device = memory.address() + offset;
  command.bytes = bytes;
  if (chips.size() == 1) {
    command.device += arch::chip_base(chips.front());
  } else {
    command.flags = arch::Command::kSeveralChips;
    command.arguments[0] = parts > 1 ? bytes : 0;
    for (const int64_t chip : chips) command.arguments[1 + chip / 64] |= uint64_t{1} << chip % 64;
  }
  submission->uses = {memory};
  submission->host = std::move(host);
  queue_->submit(submission);
  return {queue_, submission};
}

Fence Device::copy_to_device(const Memory& memory, HostData source, int64_t offset, int64_t chip) {
  return copy(arch::Command::to_device, memory, std::move(source), offset, {&chip, 1}, 1);
}

Fence Device::copy_to_host(const Memory& memory, HostData destination, int64_t offset,
                           int64_t chip) {
  return copy(arch::Command::to_host, memory, std::move(destination), offset, {&chip, 1}, 1);
}

Fence Device::broadcast(const Memory& memory, HostData source, int64_t offset) {
  return copy(arch::Command::to_device, memory, std::move(source), offset,
              numbers_of(memory.chips()), 1);
}

Fence Device::scatter(const Memory& memory, HostData source, int64_t offset) {
  return copy(arch::Command::to_device, memory, std::move(source), offset,
              numbers_of(memory.chips()), memory.chips().count);
}

Fence Device::gather(const Memory& memory, HostData destination, std::span<const int64_t> chips,
                     int64_t offset) {
  return copy(arch::Command::to_host, memory, std::move(destination), offset, chips,
              std::ssize(chips));
}

Memory Device::load_code(std::span<const std::vector<uint64_t>> cores) {
  return load_code(cores, {0, chip_count_});
}

// The image is a `CodeRange` for each core of the chip, then each core's words.
Memory Device::load_code(std::span<const std::vector<uint64_t>> cores, ChipRange chips) {
  constexpr size_t kWordBytes = sizeof(uint64_t);
  constexpr size_t kRangeWords = sizeof(arch::CodeRange) / kWordBytes;
  const auto count = static_cast<size_t>(core_count());
  if (cores.size() > count) {
    throw Error(
        fmt::format("there is code for {} cores, but the chip has {}", cores.size(), count));
  }
  std::vector<uint64_t> image(count * kRangeWords);
  for (const auto& words : cores) image.insert(image.end(), words.begin(), words.end());
  Memory memory = allocate(static_cast<int64_t>(image.size() * kWordBytes), chips);
  uint64_t address = memory.address() + count * sizeof(arch::CodeRange);
  for (size_t core = 0; core < cores.size(); ++core) {
    image[core * kRangeWords] = address;
    image[core * kRangeWords + 1] = cores[core].size();
    address += cores[core].size() * kWordBytes;
  }
  broadcast(memory, HostData::own(std::move(image)));
  return memory;
}

Fence Device::launch(LaunchCommand command) {
  constexpr int64_t kMaxMarks = int64_t{1} << 24;  // what a `mark` can name
  if (command.code.bytes() == 0) throw Error("the launch has no code; get it from load_code");
  if (command.marks < 0 || command.marks > kMaxMarks) {
    throw Error(fmt::format("a launch has from 0 to {} marks, not {}", kMaxMarks, command.marks));
  }
  command.uses.push_back(command.code);
  for (const Memory& memory : command.uses) check_owns(memory);
  const int64_t working = command.chips == 0 ? chip_count_ : command.chips;
  if (!command.code.chips().contains(0) || !command.code.chips().contains(working - 1)) {
    throw Error(fmt::format("a launch on {} chip(s) needs its code on each of them", working));
  }
  const auto submission = std::make_shared<Submission>();
  submission->command.kind = arch::Command::launch;
  submission->command.flags = command.chips << arch::Command::kChipsShift;
  submission->command.device = command.code.address();
  submission->command.bytes = command.marks * sizeof(arch::Counters);
  std::ranges::copy(command.arguments, submission->command.arguments.begin());
  submission->uses = std::move(command.uses);
  submission->records.resize(2 + command.marks);
  queue_->submit(submission);
  return {queue_, submission};
}

void Device::synchronize(const Progress& progress) {
  if (auto last = queue_->last()) Fence(queue_, std::move(last)).wait(progress);
}

arch::Counters Device::counters() const { return queue_->counters(); }

void Device::set_watchdog(int64_t cycles) {
  if (cycles < 0) throw Error(fmt::format("the watchdog's limit cannot be {} cycles", cycles));
  queue_->set_watchdog(cycles);
}

void Device::reset() { queue_->reset(); }

}  // namespace tilery::driver
