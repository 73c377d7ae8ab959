// Chunked prefill: every step decodes, and takes the prompts' next chunks along, in order of
// arrival.
#include "serving/policy.hpp"

namespace tilery::serving {
namespace {

class Chunked final : public Policy {
 public:
  void fill(Batch& batch) const override {
    batch.add_decodes();
    batch.add_chunks();
  }
};

}  // namespace

std::unique_ptr<Policy> chunked_policy() { return std::make_unique<Chunked>(); }

}  // namespace tilery::serving
