// What goes into a step. To add a policy, write a file with one of these and list it in policy.cpp.
#pragma once

#include <memory>
#include <string_view>

#include "tilery/simulator/serving.hpp"

namespace tilery::serving {

/// One rank's next step. Each call is made at most once, and keeps to the server's limits.
class Batch {
 public:
  /// A token for each request that has read its prompt. If pages run out, the latest are
  /// pre-empted. So after `add_chunks`, call it only if that added none.
  virtual void add_decodes() = 0;
  /// Of the prompts that were begun, and then of those that can be admitted. Returns whether any.
  virtual bool add_chunks() = 0;

 protected:
  ~Batch() = default;
};

class Policy {
 public:
  virtual ~Policy() = default;
  /// Waiting requests are admitted from the least of these up, and else in their order of arrival.
  [[nodiscard]] virtual double priority(const Request& /*request*/) const { return 0; }
  virtual void fill(Batch& batch) const = 0;
};

/// Throws `Error` for a name that is not among `policy_names`.
std::unique_ptr<Policy> make_policy(std::string_view name);

std::unique_ptr<Policy> chunked_policy();
std::unique_ptr<Policy> prefill_first_policy();
std::unique_ptr<Policy> shortest_first_policy();

}  // namespace tilery::serving
