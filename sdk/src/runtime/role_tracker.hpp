// Noticing weights and state that are really inputs: those that are new or changed at every call.
//
// Left as weights, they would be set up again at each call, and all the graph's other weights with
// them; `History` would count that. Left as state, they would cross the host link for nothing.
#pragma once

#include <functional>
#include <map>

#include "runtime/resident.hpp"

namespace tilery::runtime {

/// Follows the weights and state of one graph, which several modules may share, each with its own.
/// Its calls come one at a time, but other threads may launch meanwhile.
class RoleTracker {
 public:
  enum class Role {
    declared,  ///< the weight or the state that the front end took it for
    input,
    variable,  ///< a weight that other graphs keep updating on the device, so set-up is no use
  };

  /// What a call passes for one of them.
  struct Tensor {
    std::shared_ptr<Resident> resident;  ///< null if it cannot be on the device
    bool is_parameter = false;           ///< and not a buffer or some other attribute
    bool is_same_object = false;         ///< as the last call's, whatever its memory
  };

  struct Roles {
    std::vector<Role> roles;
    bool has_new = false;  ///< some tensor has left the declared role that it had at the last call
  };

  /// For each tensor that it follows, whether that is declared as state, or else as a weight.
  explicit RoleTracker(const std::vector<bool>& is_state);

  /// Before a call. `read` gives a tensor's bytes, and is asked only for those that changed lately.
  Roles begin(const std::vector<Tensor>& tensors, const std::function<HostCopy(size_t)>& read);
  /// After the call, whose launches have compared each weight with the device's copy.
  void end();

 private:
  /// A tensor, as the graph's last call with it left it.
  struct Seen {
    int64_t version = 0;
    bool is_replacement = false;  ///< of the tensor that the call before had in its place
    HostCopy contents{};          ///< only if it had changed
    Role role = Role::declared;
  };

  /// An argument of the graph, and what it was at the last call. That is all null before the first.
  struct Slot {
    bool is_state = false;
    std::weak_ptr<Resident> resident{};
    std::shared_ptr<Resident::Usage> usage{};
    std::shared_ptr<Seen> seen{};
  };

  /// What a call's tensors show together.
  struct Call {
    bool knows_some = false;  ///< of them, from earlier calls
    bool has_parameters = false;
    bool has_last_parameters = true;
  };

  static Role role_if_changed(Seen& seen, const Resident& resident, const HostCopy& contents);
  static Seen first_sight(const Slot& last, const Tensor& tensor, const Call& call);

  std::vector<Slot> slots_;
  std::map<std::weak_ptr<Resident>, std::shared_ptr<Seen>, std::owner_less<>> seen_;
};

}  // namespace tilery::runtime
