// A request-level simulator of a language model's server. docs/serving.md describes the model.
// It knows nothing of chips: an `Engine` says how long each step takes.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "tilery/arch/progress.hpp"

namespace tilery::serving {

struct Request {
  double arrival = 0;  ///< in seconds
  int64_t input_tokens = 1;
  int64_t output_tokens = 1;
  /// Names the prompt's first blocks. Prompts are equal as far as these are.
  std::vector<int64_t> prefix{};
};

struct Load {
  std::vector<Request> requests;  ///< in the order of their arrival
  /// If not 0, so many arrive at time 0, and another whenever one ends.
  int64_t concurrency = 0;
  int64_t prefix_block_tokens = 512;
};

/// A *replica* holds the model once. Its *ranks* each have their own cache and queue, and take
/// their steps together. Sizes are those of one rank.
struct Server {
  std::string policy = "chunked";
  int64_t replicas = 1;
  int64_t prefill_replicas = 0;  ///< of those. They hand each request on after its first token
  int64_t ranks = 1;
  int64_t pages = 0;  ///< numbered from 1, as page 0 is for padding
  int64_t page_tokens = 64;
  int64_t max_batch = 256;
  int64_t chunk_tokens = 2048;  ///< of prompts in one step, with their padding
  int64_t lone_tokens = 0;    ///< in their place if more, for a request that has its rank to itself
  int64_t row_tokens = 64;    ///< where several prompts share a step
  int64_t max_positions = 0;  ///< that the model can take; 0 for any number
  int64_t drafted_tokens = 0;  ///< that a step of speculative decoding verifies
  double acceptance = 0;       ///< of each, if those before it were accepted
  bool reuses_prefixes = true;
  double host_seconds = 0;  ///< between two steps
};

/// Consecutive tokens of one request.
struct Span {
  int64_t request = 0;
  int64_t start = 0;  ///< the position of the first
  int64_t tokens = 0;
  std::span<const int32_t> pages;
};

/// One launch of one replica. Its program has the same shape on every rank.
struct Step {
  /// A lone chunk is padded to a multiple of this, or of `Server::row_tokens` if that is less.
  static constexpr int64_t kGranule = 16;

  struct Rank {
    std::vector<Span> decodes;
    std::vector<Span> chunks;  ///< of prompts. Each begins a row, and may fill several
  };

  std::vector<Rank> ranks;
  int64_t decodes = 0;
  int64_t rows = 0;
  int64_t row_tokens = 0;
};

class Engine {
 public:
  struct Time {
    double seconds = 0;
    double prefill_share = 0;
  };

  virtual ~Engine() = default;
  /// The step's spans are valid only during the call.
  virtual Time run(const Step& step) = 0;
  /// The seconds that so many pages take from one replica to another.
  virtual double transfer(int64_t pages) = 0;
};

struct Outcome {
  /// For each request, in seconds. One that can never fit has NaN in all but the first. It is
  /// `admitted` when the rank that decodes it first takes it.
  std::vector<double> arrived, admitted, first_token, finished;

  int64_t steps = 0;
  int64_t preemptions = 0;
  int64_t prefilled_tokens = 0;  ///< without padding, but with those that were computed again
  int64_t reused_tokens = 0;     ///< of prompts, found in the cache at their first admission
  int64_t decoded_rows = 0;
  int64_t transferred_pages = 0;
  int64_t peak_pages = 0;  ///< in use on one rank, as is the next
  int64_t peak_batch = 0;
  /// Summed over the replicas, with the host's time.
  double prefill_seconds = 0;
  double decode_seconds = 0;
};

std::vector<std::string> policy_names();

/// Returns when every request has finished or been rejected. The same arguments give the same
/// outcome. Throws `Error` for settings or requests that make no sense, and `Cancelled`.
Outcome simulate(const Load& load, const Server& server, Engine& engine,
                 const Progress& progress = {});

}  // namespace tilery::serving
