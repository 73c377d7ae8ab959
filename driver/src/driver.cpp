#include "tilery/driver/driver.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "allocator.hpp"
#include "queue.hpp"
#include "tilery/arch/address.hpp"

namespace tilery::driver {

struct Memory::Block {
  Block(std::shared_ptr<Allocator> from, int64_t size)
      : allocator(std::move(from)), bytes(size), offset(allocator->allocate(size)) {}
  Block(std::shared_ptr<Allocator> owner, int64_t size, int64_t place)
      : allocator(std::move(owner)), bytes(size), offset(place) {}
  ~Block() {
    if (offset < arch::kSharedSramBase) allocator->release(offset, bytes);
  }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  std::shared_ptr<Allocator> allocator;
  int64_t bytes;
  int64_t offset;
};

int64_t Memory::address() const { return block_ ? arch::kDramBase + block_->offset : 0; }
int64_t Memory::bytes() const { return block_ ? block_->bytes : 0; }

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
      allocator_(std::make_shared<Allocator>(queue_->read_register(arch::Register::dram_capacity))),
      chip_count_(static_cast<int64_t>(queue_->read_register(arch::Register::chip_count))) {}

int64_t Device::core_count() const {
  return static_cast<int64_t>(queue_->read_register(arch::Register::core_count));
}
int64_t Device::dram_capacity() const { return allocator_->capacity(); }
int64_t Device::free_bytes() const { return allocator_->free_bytes(); }

Memory Device::allocate(int64_t bytes) {
  if (bytes < 0) throw Error(fmt::format("cannot allocate {} bytes", bytes));
  Memory memory;
  if (bytes > 0) memory.block_ = std::make_shared<const Memory::Block>(allocator_, bytes);
  return memory;
}

Memory Device::shared_sram(int64_t bytes) const {
  if (bytes < 0) throw Error(fmt::format("shared SRAM cannot have {} bytes", bytes));
  Memory memory;
  memory.block_ = std::make_shared<const Memory::Block>(allocator_, bytes, arch::kSharedSramBase);
  return memory;
}

void Device::check_owns(const Memory& memory) const {
  if (memory.block_ && memory.block_->allocator != allocator_) {
    throw Error("the memory belongs to another device");
  }
}

Fence Device::copy(arch::Command::Kind kind, const Memory& memory, HostData host, int64_t offset,
                   int64_t chip) {
  check_owns(memory);
  if (chip < 0 || chip >= chip_count_) {
    throw Error(fmt::format("there is no chip {}: the device has {}", chip, chip_count_));
  }
  if (offset < 0 || host.bytes < 0 || host.bytes > memory.bytes() - offset) {
    throw Error(fmt::format("a transfer of {} bytes at offset {} does not fit a block of {} bytes",
                            host.bytes, offset, memory.bytes()));
  }
  const auto submission = std::make_shared<Submission>();
  submission->command.kind = kind;
  submission->command.device = arch::chip_base(chip) + memory.address() + offset;
  submission->command.bytes = host.bytes;
  submission->uses = {memory};
  submission->host = std::move(host);
  queue_->submit(submission);
  return {queue_, submission};
}

Fence Device::copy_to_device(const Memory& memory, HostData source, int64_t offset, int64_t chip) {
  return copy(arch::Command::to_device, memory, std::move(source), offset, chip);
}

Fence Device::copy_to_host(const Memory& memory, HostData destination, int64_t offset,
                           int64_t chip) {
  return copy(arch::Command::to_host, memory, std::move(destination), offset, chip);
}

// The image is a `CodeRange` for each core of the chip, then each core's words.
Memory Device::load_code(std::span<const std::vector<uint64_t>> cores) {
  constexpr size_t kWordBytes = sizeof(uint64_t);
  constexpr size_t kRangeWords = sizeof(arch::CodeRange) / kWordBytes;
  const auto count = static_cast<size_t>(core_count());
  if (cores.size() > count) {
    throw Error(
        fmt::format("there is code for {} cores, but the chip has {}", cores.size(), count));
  }
  std::vector<uint64_t> image(count * kRangeWords);
  for (const auto& words : cores) image.insert(image.end(), words.begin(), words.end());
  Memory memory = allocate(static_cast<int64_t>(image.size() * kWordBytes));
  uint64_t address = memory.address() + count * sizeof(arch::CodeRange);
  for (size_t core = 0; core < cores.size(); ++core) {
    image[core * kRangeWords] = address;
    image[core * kRangeWords + 1] = cores[core].size();
    address += cores[core].size() * kWordBytes;
  }
  const HostData data = HostData::own(std::move(image));
  for (int64_t chip = 0; chip < chip_count_; ++chip) copy_to_device(memory, data, 0, chip);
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
  const auto submission = std::make_shared<Submission>();
  submission->command.kind = arch::Command::launch;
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
