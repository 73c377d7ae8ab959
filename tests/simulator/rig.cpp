#include "simulator/rig.hpp"

#include <stdexcept>

namespace tilery::arch {

void PrintTo(FaultCode code, std::ostream* out) {
#define X(name, ...) #name,
  constexpr std::array kNames = {TILERY_FAULTS(X)};
#undef X
  *out << kNames.at(static_cast<size_t>(code));
}

}  // namespace tilery::arch

namespace tilery::testing {

Rig::Rig(const std::string& preset, const Chip::Settings& settings,
         const simulator::Options& options)
    : Rig(simulator::open(Chip::load(preset).replace(settings), options)) {}

Rig::Rig(std::unique_ptr<arch::Bus> bus)
    : bus_(std::move(bus)),
      ring_address_(map(ring_)),
      snapshots_address_(map(snapshots_)),
      marks_address_(map(marks_)) {
  reset();
}

void Rig::reset() {
  set(Register::reset, 1);
  set(Register::ring_base, ring_address_);
  set(Register::ring_entries, ring_.size());
  set(Register::interrupt_enable, arch::kInterruptDone | arch::kInterruptFault);
}

void Rig::submit(arch::Command command) {
  if (get(Register::fault_code) != 0) reset();
  if (command.counters == 0) command.counters = snapshots_address_;
  const uint64_t submitted = get(Register::doorbell);
  ring_[submitted % ring_.size()] = command;
  set(Register::doorbell, submitted + 1);
}

Outcome Rig::wait() {
  while (bus_->wait_for_interrupt() == arch::Bus::Wake::busy) {
  }
  set(Register::interrupt_status, arch::kInterruptDone);
  return {.fault = static_cast<FaultCode>(get(Register::fault_code)),
          .value = static_cast<int64_t>(get(Register::fault_value)),
          .site = Site::unpack(get(Register::fault_site)),
          .other_site = Site::unpack(get(Register::fault_other_site)),
          .counters = snapshots_[1] - snapshots_[0],
          .marks = {marks_.begin(), marks_.end()}};
}

Outcome Rig::execute(const arch::Command& command) {
  submit(command);
  return wait();
}

Outcome Rig::copy(arch::Command::Kind kind, int64_t address, void* data, size_t bytes) {
  const uint64_t host = bus_->map_host(static_cast<std::byte*>(data), bytes);
  Outcome outcome = execute(
      {.kind = kind, .device = static_cast<uint64_t>(address), .host = host, .bytes = bytes});
  bus_->unmap_host(host);
  return outcome;
}

arch::Command Rig::prepare(const std::vector<Code>& cores) {
  constexpr size_t kAlignment = 512;  // words
  Code image(2 * get(Register::core_count));
  for (size_t core = 0; core < cores.size(); ++core) {
    image.resize((image.size() + kAlignment - 1) / kAlignment * kAlignment);
    image.at(2 * core) = kCodeAddress + image.size() * arch::kWordBytes;
    image.at(2 * core + 1) = cores[core].size();
    image.insert(image.end(), cores[core].begin(), cores[core].end());
  }
  upload(kCodeAddress, image);
  marks_ = {};
  return {.kind = arch::Command::launch,
          .device = kCodeAddress,
          .host = marks_address_,
          .bytes = sizeof marks_};
}

Code program(const std::function<void(ProgramBuilder&)>& write) {
  ProgramBuilder code;
  write(code);
  return code.finish();
}

arch::CopyFields<arch::Operand> run_of(arch::Operand count, arch::Operand global,
                                       arch::Operand local, int64_t wait, int64_t signal) {
  return {.wait = wait,
          .signal = signal,
          .type = Type::int32,
          .global = global,
          .local = local,
          .size = {count},
          .global_stride = {1},
          .local_stride = {1}};
}

int64_t slot(arch::Opcode opcode, const std::string& name) {
  const auto slots = arch::find_opcode(static_cast<int>(opcode))->slots;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (arch::slot_name(slots[i]) == name) return static_cast<int64_t>(i);
  }
  throw std::invalid_argument("no slot is named " + name);
}

}  // namespace tilery::testing
