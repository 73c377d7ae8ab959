// Decoding pauses while any prompt can be read. First tokens come sooner, and later ones in bursts.
#include "serving/policy.hpp"

namespace tilery::serving {
namespace {

class PrefillFirst final : public Policy {
 public:
  void fill(Batch& batch) const override {
    if (!batch.add_chunks()) batch.add_decodes();
  }
};

}  // namespace

std::unique_ptr<Policy> prefill_first_policy() { return std::make_unique<PrefillFirst>(); }

}  // namespace tilery::serving
