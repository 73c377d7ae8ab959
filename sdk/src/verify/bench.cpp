#include "verify/bench.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "runtime/attribution.hpp"
#include "runtime/stopwatch.hpp"
#include "tilery/rtl/rtl.hpp"
#include "verify/byte_difference.hpp"

namespace tilery::verify {
namespace {

using driver::HostData;
using runtime::finish;

constexpr int64_t kPieceBytes = 1 << 20;
constexpr int64_t kPageBytes = 4096;

bool is_zero(std::span<const std::byte> bytes) {
  return std::ranges::all_of(bytes, [](std::byte byte) { return byte == std::byte{}; });
}

/// Between the part of a scratchpad that starts at `local` and the same part of its image.
arch::CopyFields<arch::Operand> page_copy(int64_t image, int64_t local, int64_t bytes) {
  return {.type = arch::Type::uint8,
          .global = image + local,
          .local = local,
          .size = {bytes},
          .global_stride = {1},
          .local_stride = {1}};
}

}  // namespace

Bench::Bench(const Chip& chip, Target target, const Executable& executable,
             const CompareOptions& options)
    : options_(options),
      cores_(chip.spec().core.count),
      scratchpad_bytes_(chip.spec().core.scratchpad.size),
      device_(open(chip, target)) {
  for (const auto* tensors : {&executable.inputs, &executable.outputs}) {
    const char* kind = tensors == &executable.inputs ? "input" : "output";
    for (const Executable::Tensor& tensor : *tensors) {
      tensors_.push_back(std::make_unique<runtime::ChipStorage>(device_, tensor.type, true));
      blocks_.push_back({fmt::format("{} '{}'", kind, tensor.name), tensors_.back()->memory()});
    }
  }
  const auto provide = [&](int number, const char* name, int64_t bytes) {
    blocks_.push_back({name, device_.allocate(bytes)});
    command_.arguments[number - 1] = blocks_.back().memory.address();
  };
  provide(Executable::kTableRegister, "the table of tensors",
          std::ssize(tensors_) * arch::kWordBytes);
  table_ = blocks_.back().memory;
  provide(Executable::kWorkspaceRegister, "the workspace", executable.workspace_bytes);
  provide(Executable::kPreparedRegister, "the prepared weights", executable.prepared_bytes);
  if (!chip.spec().has_dram()) return;  // those blocks are in the shared SRAM
  blocks_.push_back({"shared SRAM", device_.shared_sram(chip.spec().shared_sram.size)});
}

std::unique_ptr<arch::Bus> Bench::open(const Chip& chip, Target target) {
  simulator::Options platform{.observer = [this](const simulator::Completion& completion) {
    if (observer_) observer_(completion);
  }};
  platform.on_mark = std::bind_front(&runtime::Profile::on_mark, &profile_);
  if (target == Target::sim) return simulator::open(chip, platform);
  return rtl::open(chip,
                   {.platform = platform, .waves = options_.waves, .progress = options_.progress});
}

void Bench::upload(const std::vector<std::span<const std::byte>>& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) tensors_[i]->write(inputs[i], options_.progress);
  std::vector<int64_t> addresses;
  addresses.reserve(tensors_.size());
  for (const auto& tensor : tensors_) addresses.push_back(tensor->memory().address());
  finish(device_, device_.copy_to_device(table_, HostData::own(std::move(addresses))), "upload",
         options_.progress);
}

std::span<std::byte> Bench::read(size_t block, int64_t offset) {
  const driver::Memory& memory = blocks_[block].memory;
  if (options_.progress && !options_.progress("download", 0, 0)) throw Cancelled();
  piece_.resize(std::min(kPieceBytes, memory.bytes() - offset));
  device_.copy_to_host(memory, {piece_.data(), std::ssize(piece_)}, offset).wait();
  return piece_;
}

void Bench::copy_from(Bench& other) {
  for (size_t block = 0; block < blocks_.size(); ++block) {
    const driver::Memory& memory = blocks_[block].memory;
    for (int64_t offset = 0; offset < memory.bytes(); offset += kPieceBytes) {
      const std::span<std::byte> piece = other.read(block, offset);
      if (is_zero(piece)) continue;  // as ours is, which then takes none of the host's memory
      device_.copy_to_device(memory, {piece.data(), std::ssize(piece)}, offset).wait();
    }
  }
}

std::vector<std::byte> Bench::read_scratchpads() {
  std::vector<std::byte> bytes(cores_ * scratchpad_bytes_);
  const driver::Memory images = device_.allocate(std::ssize(bytes));
  std::vector<ProgramBuilder> cores(cores_);
  for (int64_t core = 0; core < cores_; ++core) {
    for (int64_t at = 0; at < scratchpad_bytes_; at += kPageBytes) {
      cores[core].store(page_copy(images.address() + core * scratchpad_bytes_, at,
                                  std::min(kPageBytes, scratchpad_bytes_ - at)));
    }
  }
  run_copies(cores);
  device_.copy_to_host(images, {bytes.data(), std::ssize(bytes)}).wait();
  return bytes;
}

void Bench::write_scratchpads(std::span<const std::byte> bytes) {
  const driver::Memory images = device_.allocate(std::ssize(bytes));
  device_.copy_to_device(images, HostData::own(std::vector(bytes.begin(), bytes.end()))).wait();
  std::vector<ProgramBuilder> cores(cores_);
  for (int64_t core = 0; core < cores_; ++core) {
    for (int64_t at = 0; at < scratchpad_bytes_; at += kPageBytes) {
      const int64_t size = std::min(kPageBytes, scratchpad_bytes_ - at);
      if (is_zero(bytes.subspan(core * scratchpad_bytes_ + at, size))) continue;  // `rtl` is slow
      cores[core].load(page_copy(images.address() + core * scratchpad_bytes_, at, size));
    }
  }
  run_copies(cores);
}

void Bench::run_copies(std::vector<ProgramBuilder>& cores) {
  // Far longer than any chip takes, so that only a core that hangs is stopped.
  const int64_t watchdog = 100 * cores_ * scratchpad_bytes_ + 1'000'000;
  Part part;
  for (ProgramBuilder& core : cores) part.code.cores.push_back(core.finish());
  if (const Run done = run(part, {}, watchdog); done.fault) throw Fault(*done.fault);
}

Mismatch::Bytes Bench::compare(Bench& rtl, size_t block) {
  const auto& [name, memory] = blocks_[block];
  Mismatch::Bytes bytes{.block = name};
  for (int64_t offset = 0; offset < memory.bytes(); offset += kPieceBytes) {
    add_difference(bytes, true, memory.address() + offset, read(block, offset),
                   rtl.read(block, offset));
  }
  return bytes;
}

Run Bench::run(const Part& part, const simulator::Observer& observer, int64_t watchdog,
               const Progress& progress) {
  driver::LaunchCommand command = command_;
  command.code = device_.load_code(part.code.cores);
  command.marks = std::ssize(part.code.kernels);
  device_.synchronize();
  device_.set_watchdog(watchdog);
  observer_ = observer;
  profile_.begin(part.code);

  Run run{.kernels = runtime::list_kernels(part.code)};
  const arch::Counters before = device_.counters();
  const runtime::Stopwatch watch;
  try {
    profile_.end(finish(device_, device_.launch(std::move(command)), "simulate",
                        progress ? progress : options_.progress),
                 run.kernels);
  } catch (const Fault& fault) {
    run.fault = part.explain(fault, running());
  }
  run.seconds = watch.seconds();
  run.cycles = (device_.counters() - before)[arch::Counter::cycles];
  return run;
}

}  // namespace tilery::verify
