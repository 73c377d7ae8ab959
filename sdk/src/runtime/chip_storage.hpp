#pragma once

#include <optional>

#include "runtime/backend.hpp"
#include "tilery/driver/driver.hpp"
#include "tilery/simulator/write_log.hpp"

namespace tilery::runtime {

/// Waits for `fence`, telling `progress` of it under the name `phase`. If that fails or is
/// cancelled it resets the device, which then holds none of the caller's memory and can be used
/// again.
driver::Completion finish(driver::Device& device, const driver::Fence& fence,
                          std::string_view phase, const Progress& progress);

/// A tensor in a chip's DRAM, where int64 is int32. On several chips, only a program knows where
/// it is to lie, so it waits on the host until `arrange` is called.
class ChipStorage : public Storage {
 public:
  /// Without the chips' `write_log`, `read_changes` reads it all.
  ChipStorage(driver::Device device, const TensorType& type, bool has_values,
              std::shared_ptr<simulator::WriteLog> write_log = {});

  void clear(const Progress& progress) override;
  void write(std::span<const std::byte> data, const Progress& progress) override;
  void read(std::span<std::byte> data, const Progress& progress) override;
  std::vector<std::span<std::byte>> read_changes(std::span<std::byte> data,
                                                 const Progress& progress) override;

  [[nodiscard]] std::optional<Placement> placement() const override { return placement_; }
  /// If it was on the chips in another way, it goes through the host. It keeps its values if this
  /// throws.
  void arrange(const Placement& placement, const Progress& progress);
  /// For a tensor whose values do not matter yet.
  void reserve(const Placement& placement);
  /// Another with the same values, not yet arranged.
  [[nodiscard]] ChipStorage copy(const Progress& progress);

  /// On a chip without values, a small tensor keeps on the host those that it was written with.
  [[nodiscard]] bool has_values() const override { return has_values_ || given_; }
  /// Puts those values on the chips. It has been arranged.
  void deliver(const Progress& progress);
  void forget_given() { given_.reset(); }

  /// Empty until it is arranged.
  [[nodiscard]] const driver::Memory& memory() const { return memory_; }

 private:
  /// Calls `move(offset, bytes, progress)` for each piece of the memory, of which the host has to
  /// hold so many `parts`.
  template <class Move>
  void for_pieces(int64_t parts, std::string_view phase, const Progress& progress,
                  const Move& move);
  /// Calls `visit(offset in the whole tensor, offset in the piece, bytes)` for a piece's stretches.
  template <class Visit>
  void for_stretches(int64_t chip, int64_t offset, int64_t bytes, const Visit& visit) const;
  // These take the chip's form of the whole tensor. To `upload`, null is zeros.
  void upload(const std::byte* data, const Progress& progress);
  void send(const std::byte* data, const Progress& progress);
  void download(std::byte* data, const Progress& progress);
  std::vector<std::byte> values(const Progress& progress);
  /// Downloads some of one chip's bytes to their places in `data`, and adds those to `changed`.
  void read_part(int64_t chip, simulator::WriteLog::Stretch part, std::span<std::byte> data,
                 const Progress& progress, std::vector<std::span<std::byte>>& changed);

  driver::Device device_;
  TensorType type_;
  bool has_values_;
  std::shared_ptr<simulator::WriteLog> write_log_;
  std::optional<Placement> placement_;
  driver::Memory memory_;
  /// For each of the placement's sources, once `read_changes` has seen this memory.
  std::vector<std::shared_ptr<simulator::WriteLog::Region>> regions_;
  std::vector<std::byte> waiting_;  ///< until it is arranged; empty for zeros
  std::optional<std::vector<std::byte>> given_;
};

}  // namespace tilery::runtime
