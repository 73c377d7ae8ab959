#pragma once

#include <cstdint>
#include <vector>

#include "kernel/kernel.hpp"

namespace tilery::simulator {

/// One process that acts for many members, in order of cycle and then of number, just as if each
/// were a process. It is temporally decoupled: it runs ahead of SystemC's time as far as the next
/// event of any other process, since an event costs SystemC more than a request costs the model.
class EventQueue final : public Process {
 public:
  class Member {
   public:
    /// Returns the next cycle to act in, a later one, or `kNever`. That replaces all it was due
    /// for.
    virtual Cycle act(Cycle now) = 0;

   protected:
    ~Member() = default;
  };

  EventQueue(const sc_core::sc_module_name& name, Kernel& kernel, size_t members);

  void enrol(size_t number, Member& member) { members_[number] = &member; }
  /// From another process: makes a member due in a later cycle than this.
  void start(size_t number, Cycle cycle);
  /// From a member's `act`: makes a member due by `cycle`, a later one than this.
  void hasten(size_t number, Cycle cycle);
  void cancel(size_t number);

 private:
  /// A cycle and a member's number, as one value that orders by both.
  using Turn = uint64_t;
  static Turn turn(size_t number, Cycle cycle);

  void act(Cycle now) override;
  void set(size_t number, Turn turn);

  std::vector<Member*> members_;
  /// A tournament: the members' turns are the second half, and node `n` is the earlier of `2n` and
  /// `2n + 1`. Unlike a heap, it has no branches for the host to mispredict.
  std::vector<Turn> turns_;
};

}  // namespace tilery::simulator
