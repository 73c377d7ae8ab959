#include "core/completion.hpp"

#include <algorithm>
#include <bit>
#include <vector>

#include "tilery/arch/address.hpp"

namespace tilery::simulator {
namespace {

template <template <class> class Fields>
arch::Instruction as_constants(arch::Opcode opcode, const Fields<int64_t>& op) {
  const auto values = std::bit_cast<arch::Slots<Fields, int64_t>>(op);
  const std::vector<arch::Operand> slots(values.begin(), values.end());
  return arch::make_instruction(opcode, std::span<const arch::Operand>(slots));
}

}  // namespace

void for_each_slab(const arch::ChipSpec& chip, const arch::Copy& op, const CopyShape& shape,
                   const Probe& probe, const std::function<void(const Footprint&)>& visit) {
  if (op.indexed == 0) return visit(shape.global);
  for (int64_t at = shape.indices.begin(); at < shape.indices.end(); at += sizeof(int32_t)) {
    int32_t index = 0;
    probe.read_local(at, std::as_writable_bytes(std::span(&index, 1)));
    Footprint selected;
    try {
      selected = validate_index(chip, op, shape, index);
    } catch (const Fault&) {
      return;
    }
    visit(selected);
  }
}

arch::Instruction TaskCompletion::instruction() const {
  if (const auto* copy = std::get_if<arch::Copy>(&task_.op)) {
    return as_constants(is_store() ? arch::Opcode::store : arch::Opcode::load, *copy);
  }
  if (const auto* matmul = std::get_if<arch::Matmul>(&task_.op)) {
    return as_constants(arch::Opcode::matmul, *matmul);
  }
  auto instruction = as_constants(arch::Opcode::vector, std::get<arch::Vector>(task_.op));
  instruction.program = task_.program;
  return instruction;
}

void TaskCompletion::read(const Visitor& visit) const {
  if (const auto* copy = std::get_if<arch::Copy>(&task_.op)) {
    const CopyShape shape = locate(chip_, *copy, is_store());
    if (!is_store()) return read(shape.local, visit);
    // Its receivers have the bytes at different times, and a later store may be there by then.
    if (shape.to_peers) {
      return read(shape.local, [&](int64_t address, std::span<const std::byte> bytes) {
        visit(arch::kPeerScratchpadBase + address, bytes);
      });
    }
    for_each_slab(chip_, *copy, shape, probe_,
                  [&](const Footprint& slab) { read(slab, visit, true); });
  } else if (const auto* matmul = std::get_if<arch::Matmul>(&task_.op)) {
    read(locate(chip_, *matmul).out, visit);
  } else {
    read(locate(chip_, std::get<arch::Vector>(task_.op)).out, visit);
  }
}

void TaskCompletion::read(const Footprint& footprint, const Visitor& visit, bool is_global) const {
  const int64_t block = chip_.network.request_size;
  std::vector<std::byte> buffer(block);
  footprint.for_each_run([&](int64_t address, int64_t bytes) {
    for (const int64_t end = address + bytes; address < end;) {
      const std::span piece(buffer.data(), std::min(end - address, block - address % block));
      if (is_global) {
        probe_.read_global(address, piece);
      } else {
        probe_.read_local(address, piece);
      }
      visit(address, piece);
      address += std::ssize(piece);
    }
  });
}

}  // namespace tilery::simulator
