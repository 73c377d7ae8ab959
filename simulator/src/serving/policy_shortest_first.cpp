// Chunked prefill that admits the shortest prompt first. The median gains, and long prompts wait.
#include "serving/policy.hpp"

namespace tilery::serving {
namespace {

class ShortestFirst final : public Policy {
 public:
  [[nodiscard]] double priority(const Request& request) const override {
    return static_cast<double>(request.input_tokens);
  }
  void fill(Batch& batch) const override {
    batch.add_decodes();
    batch.add_chunks();
  }
};

}  // namespace

std::unique_ptr<Policy> shortest_first_policy() { return std::make_unique<ShortestFirst>(); }

}  // namespace tilery::serving
