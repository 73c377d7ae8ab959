// Any step's time, as a weighted sum of the times of a few that were simulated.
#pragma once

#include <functional>
#include <map>

#include "tilery/simulator/serving.hpp"

namespace tilery::serving {

/// A step or a transfer that can be simulated.
struct Sample {
  int64_t decodes = 0;
  int64_t context = 0;     ///< the mean of the tokens that those have in the cache
  int64_t longest = 0;     ///< of their contexts; 0 if all are equal
  int64_t tokens = 0;      ///< of prompts
  int64_t start = 0;       ///< the position at which each row of those begins
  bool is_packed = false;  ///< in rows of `Server::row_tokens`, and not in one
  int64_t pages = 0;       ///< of a transfer, which has nothing else
  auto operator<=>(const Sample&) const = default;
};

/// The rising values at which steps may be sampled. Between two, time is linear, as it is beyond
/// the last two.
struct Knots {
  std::vector<int64_t> decodes, contexts, tokens, starts, pages;
  /// Fewer, for what is only a correction: of steps that do both, of earlier keys, and of packing.
  std::vector<int64_t> mixed_decodes, coarse_tokens, packed_tokens;
};

/// A step that the server took, by which to judge the interpolation.
struct Witness {
  std::vector<int64_t> contexts;  ///< of the busiest rank, as is the next
  std::vector<int64_t> starts;
  int64_t row_tokens = 0;
  double seconds = 0;  ///< as interpolated
};

/// For one run.
class StepTimes final : public Engine {
 public:
  /// Gives a sample's seconds. It is asked once for each, and only for those that count.
  using Sampler = std::function<double(const Sample&)>;

  /// Throws `Error` unless each list of knots has some, and they rise.
  StepTimes(Knots knots, Sampler sampler);

  Time run(const Step& step) override;
  double transfer(int64_t pages) override;

  /// How often each sample counted, which may be negative. Energy is the same sum as time.
  [[nodiscard]] std::vector<std::pair<Sample, double>> weights() const;
  /// Up to `count` steps, evenly spaced in the time that the server was busy.
  [[nodiscard]] std::vector<Witness> witnesses(size_t count) const;

 private:
  struct Entry {
    double seconds = 0;
    double weight = 0;
  };
  struct Work;

  /// Each returns `weight` times the seconds, and counts its samples.
  double take(const Sample& sample, double weight);
  double even_decode(int64_t decodes, double context, double weight);
  double decode(const Work& work);
  double prefill(const Work& work);
  /// What a step saves by doing both, and so reading most weights once.
  double saving(const Work& work);
  void witness(const Step& step, const Work& work, double seconds);

  Knots knots_;
  Sampler sampler_;
  std::map<Sample, Entry> entries_;
  std::vector<Witness> witnesses_;  ///< one for each `interval_` of busy time
  double interval_ = 0;
  double busy_ = 0;
};

}  // namespace tilery::serving
