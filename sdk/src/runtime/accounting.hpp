// What a report covers: everything that must happen again for one more launch like this one. Work
// that happens once is shown apart, and work that the chip skipped is in no count.
#pragma once

#include <vector>

#include "runtime/backend.hpp"

namespace tilery::runtime {

/// Follows one program's weights and state from launch to launch. A change that has happened
/// before, however long ago, is taken to happen again. Loading the program anew is a change.
class History {
 public:
  struct Changes {
    bool needs_setup = false;
    bool is_first = false;  ///< launch, so nothing has changed yet
    bool setup_recurs = false;
    std::vector<size_t> resent;  ///< weights and state that the host writes for each launch
  };

  History(const Executable& executable, int64_t earlier_loads);

  /// For the next launch. Unless `confirm` follows, the one after it sets up again.
  Changes begin(const std::vector<Runnable::Input>& inputs);
  void confirm(const Changes& changes);

 private:
  struct Entry {
    bool is_kept = false;  ///< on the chip between launches
    bool feeds_setup = false;
    uint64_t version = 0;
  };

  std::vector<Entry> entries_;
  bool has_setup_;
  bool is_prepared_ = false;
  int64_t setups_;  ///< that have run to their end
  bool was_resent_;
};

/// Adds a run of the set-up program, with its kernels, to the report of the main one.
void count_setup(const History::Changes& changes, Report setup, Report& report);

/// Of a report that has the main program's kernels, and only those: takes the keys and rows that
/// were skipped at run time out of its `flops`, and the matrices of groups without rows out of its
/// `tensor_bytes`.
void discount_skipped_work(const Executable& executable, Report& report);

using NamedShapes = std::vector<std::pair<std::string, Shape>>;
/// Along the first axis of the first of `inputs` that has one.
void count_samples(Report& report, const NamedShapes& inputs);

/// One call of a model. However many launches it takes, it has the samples of its heading.
Report one_call(const Report& heading, const std::vector<Report>& launches);

/// What any machine must move and hold for a launch.
class TensorCounter {
 public:
  /// Of a verified executable, it needs only the tensors and `key_shares`.
  explicit TensorCounter(const Executable& executable);

  [[nodiscard]] int64_t held_bytes() const { return held_bytes_; }
  /// Before the launch, which may update them. Masks that have no values leave every key.
  [[nodiscard]] int64_t tensor_bytes(const std::vector<Runnable::Input>& inputs,
                                     const Progress& progress) const;

 private:
  /// Empty if they cannot be known.
  [[nodiscard]] std::vector<float> key_shares(const std::vector<Runnable::Input>& inputs,
                                              const Progress& progress) const;

  std::vector<Executable::Tensor> masked_;
  Graph key_shares_;
  int64_t max_bytes_ = 0;
  int64_t held_bytes_ = 0;
};

}  // namespace tilery::runtime
