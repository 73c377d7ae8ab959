#include "runtime/role_tracker.hpp"

namespace tilery::runtime {

RoleTracker::RoleTracker(const std::vector<bool>& is_state) {
  for (const bool each : is_state) slots_.push_back({.is_state = each});
}

RoleTracker::Roles RoleTracker::begin(const std::vector<Tensor>& tensors,
                                      const std::function<HostCopy(size_t)>& read) {
  std::erase_if(seen_, [](const auto& entry) { return entry.first.expired(); });
  Call call;
  for (size_t i = 0; i < slots_.size(); ++i) {
    const Tensor& tensor = tensors.at(i);
    if (!tensor.resident) continue;
    call.knows_some |= seen_.contains(tensor.resident);
    call.has_parameters |= tensor.is_parameter;
    call.has_last_parameters &=
        !tensor.is_parameter || slots_[i].resident.lock() == tensor.resident;
  }
  const bool is_same_module = call.has_parameters && call.has_last_parameters;

  Roles result{.roles = std::vector(slots_.size(), Role::declared)};
  for (size_t i = 0; i < slots_.size(); ++i) {
    const std::shared_ptr<Resident>& resident = tensors[i].resident;
    if (!resident) continue;
    Slot& last = slots_[i];
    std::shared_ptr<Seen>& seen = seen_[resident];
    Role before = last.seen ? last.seen->role : Role::declared;
    if (seen) {
      // Batches that come round again, as in a second epoch, are still inputs.
      const bool follows_input = before == Role::input && last.seen != seen;
      before = seen->role;
      seen->is_replacement = false;
      seen->role = seen->contents ? role_if_changed(*seen, *resident, read(i)) : Role::declared;
      if (is_same_module && follows_input && !last.is_state) before = seen->role = Role::input;
    } else {
      seen = std::make_shared<Seen>(first_sight(last, tensors[i], call));
    }
    result.roles[i] = seen->role;
    result.has_new |= seen->role != Role::declared && before == Role::declared;
    ++resident->usage->calls;
    last = {last.is_state, resident, resident->usage, seen};
  }
  return result;
}

void RoleTracker::end() {
  for (const Slot& last : slots_) {
    const std::shared_ptr<Resident> resident = last.resident.lock();
    if (!resident || last.is_state) continue;
    const int64_t version = last.usage->version;
    if (std::exchange(last.seen->version, version) != version &&
        last.seen->role == Role::declared) {
      last.seen->contents = resident->contents;
    }
  }
}

// It changed before the last call. A second change in a row is taken to be one of many.
RoleTracker::Role RoleTracker::role_if_changed(Seen& seen, const Resident& resident,
                                               const HostCopy& contents) {
  if (equal_bytes({{*seen.contents, *contents}})[0]) {
    seen.contents = nullptr;
    return Role::declared;
  }
  seen.contents = contents;
  return resident.usage->version != seen.version ? Role::variable : Role::input;
}

// New memory either takes the place of the last call's, or is another module's.
RoleTracker::Seen RoleTracker::first_sight(const Slot& last, const Tensor& tensor,
                                           const Call& call) {
  Seen seen{.version = tensor.resident->usage->version};
  if (!last.seen) return seen;
  const bool is_gone = last.resident.expired();
  if (tensor.is_same_object) {
    seen.is_replacement = true;
  } else if (tensor.is_parameter) {
    seen.is_replacement = is_gone && call.knows_some;
  } else {
    seen.is_replacement = call.knows_some || (!call.has_parameters && (is_gone || last.is_state));
  }
  // Loading other parameters, once, is no sign of more to come.
  const bool recurs = last.seen->is_replacement || !tensor.is_parameter;
  if (seen.is_replacement && last.usage->calls == 1 && recurs) seen.role = Role::input;
  return seen;
}

}  // namespace tilery::runtime
