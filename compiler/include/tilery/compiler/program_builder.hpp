#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <vector>

#include "tilery/arch/encoding.hpp"

namespace tilery {

/// Writes one core's instructions directly. docs/isa.md describes each field.
///
///     ProgramBuilder code;
///     code.load({.signal = semaphores({0}), .global = arch::reg(1), .size = {64},
///                .global_stride = {1}, .local_stride = {1}});
///     std::vector<arch::Word> words = code.finish();
///
/// A constant that does not fit its field throws `Error`. All else is checked by the chip.
class ProgramBuilder {
 public:
  using Operand = arch::Operand;

  void scalar(const arch::ScalarFields<Operand>& fields);
  void read(const arch::ReadFields<Operand>& fields);
  void sync(const arch::SyncFields<Operand>& fields);
  void mark(Operand slot);
  void load(const arch::CopyFields<Operand>& fields);
  void store(const arch::CopyFields<Operand>& fields);
  void matmul(const arch::MatmulFields<Operand>& fields);
  void vector(const arch::VectorFields<Operand>& fields, std::vector<arch::LaneStep> program = {});
  /// As it is: a `loop` must already have its length.
  void append(const arch::Instruction& instruction);

  /// `r[number] = value`.
  void set(int number, Operand value);

  /// Runs what `body` writes `count` times. After each time, every step such as `reg(5) + 64` is
  /// written back to its register. `steps` is read once the body is written.
  void loop(Operand count, const std::vector<Operand>& steps, const std::function<void()>& body);

  /// Words written so far. Inside a loop's body this is also the next instruction's final offset.
  [[nodiscard]] int64_t words() const { return static_cast<int64_t>(code_.size()); }

  /// Appends `halt` and hands over the code, leaving the builder empty.
  std::vector<arch::Word> finish();

 private:
  std::vector<arch::Word> code_;
};

/// The value of a `wait` or `signal` field that names these semaphores.
constexpr int64_t semaphores(std::initializer_list<int> numbers) {
  int64_t mask = 0;
  for (const int number : numbers) mask |= int64_t{1} << number;
  return mask;
}

}  // namespace tilery
