#include "serving/policy.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "tilery/arch/error.hpp"

namespace tilery::serving {
namespace {

struct NamedPolicy {
  std::string_view name;
  std::unique_ptr<Policy> (*make)();
};

constexpr std::array kPolicies = {NamedPolicy{"chunked", chunked_policy},
                                  NamedPolicy{"prefill-first", prefill_first_policy},
                                  NamedPolicy{"shortest-first", shortest_first_policy}};

}  // namespace

std::vector<std::string> policy_names() {
  std::vector<std::string> names;
  names.reserve(kPolicies.size());
  for (const NamedPolicy& policy : kPolicies) names.emplace_back(policy.name);
  return names;
}

std::unique_ptr<Policy> make_policy(std::string_view name) {
  for (const NamedPolicy& policy : kPolicies) {
    if (policy.name == name) return policy.make();
  }
  throw Error(
      fmt::format("unknown policy '{}'; it is one of {}", name, fmt::join(policy_names(), ", ")));
}

}  // namespace tilery::serving
