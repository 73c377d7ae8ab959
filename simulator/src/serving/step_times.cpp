#include "tilery/simulator/step_times.hpp"

#include <algorithm>
#include <array>

#include "tilery/arch/error.hpp"

namespace tilery::serving {
namespace {

constexpr size_t kKeptWitnesses = 64;
// The longest of many contexts is sampled at so many times their mean, as in conversations.
constexpr double kMaxSpread = 3;

double real(int64_t count) { return static_cast<double>(count); }

struct Neighbour {
  int64_t knot;
  double weight;
};

/// The knots on each side of `value`, or the nearest two.
std::array<Neighbour, 2> around(const std::vector<int64_t>& knots, double value) {
  if (knots.size() == 1) return {{{knots[0], 1}, {knots[0], 0}}};
  const auto above = std::upper_bound(knots.begin() + 1, knots.end() - 1, value,
                                      [](double x, int64_t knot) { return x < real(knot); });
  const double share = (value - real(above[-1])) / real(*above - above[-1]);
  return {{{above[-1], 1 - share}, {*above, share}}};
}

template <class Term>
double interpolate(const std::vector<int64_t>& knots, double value, const Term& term) {
  double sum = 0;
  for (const auto& [knot, weight] : around(knots, value))
    sum += weight == 0 ? 0 : term(knot, weight);
  return sum;
}

std::vector<int64_t> row_starts(const Step::Rank& rank, int64_t row_tokens) {
  std::vector<int64_t> starts;
  for (const Span& chunk : rank.chunks) {
    for (int64_t done = 0; done < chunk.tokens; done += row_tokens)
      starts.push_back(chunk.start + done);
  }
  return starts;
}

}  // namespace

/// All that a step's time is taken to depend on. The ranks wait for the one with the most keys.
struct StepTimes::Work {
  explicit Work(const Step& step)
      : decodes(real(step.decodes)),
        tokens(real(step.rows * step.row_tokens)),
        is_packed(step.rows > 1),
        decoder(step.ranks.data()),
        reader(step.ranks.data()) {
    for (const Step::Rank& rank : step.ranks) {
      int64_t keys = 0;
      int64_t most = 0;
      for (const Span& row : rank.decodes) {
        keys += row.start;
        most = std::max(most, row.start);
      }
      if (keys > 0 && real(keys) / decodes > context) {
        context = real(keys) / decodes;
        longest = real(most);
        decoder = &rank;
      }
      int64_t earlier = 0;
      for (const int64_t each : row_starts(rank, step.row_tokens)) earlier += each;
      if (earlier > 0 && real(earlier) / real(step.rows) > start) {
        start = real(earlier) / real(step.rows);
        reader = &rank;
      }
    }
  }

  double decodes;
  double context = 0;
  double longest = 0;
  double tokens;
  double start = 0;
  bool is_packed;
  const Step::Rank* decoder;
  const Step::Rank* reader;
};

StepTimes::StepTimes(Knots knots, Sampler sampler)
    : knots_(std::move(knots)), sampler_(std::move(sampler)) {
  for (const auto* list :
       {&knots_.decodes, &knots_.contexts, &knots_.tokens, &knots_.starts, &knots_.pages,
        &knots_.mixed_decodes, &knots_.coarse_tokens, &knots_.packed_tokens}) {
    if (list->empty() || std::ranges::adjacent_find(*list, std::greater_equal()) != list->end())
      throw Error("each list of knots needs some, in rising order");
  }
}

double StepTimes::take(const Sample& sample, double weight) {
  auto found = entries_.find(sample);
  if (found == entries_.end()) found = entries_.emplace(sample, Entry{sampler_(sample)}).first;
  found->second.weight += weight;
  return weight * found->second.seconds;
}

double StepTimes::even_decode(int64_t decodes, double context, double weight) {
  return interpolate(knots_.contexts, context, [&](int64_t knot, double share) {
    return take({.decodes = decodes, .context = knot}, weight * share);
  });
}

// Cores take whole sequences, so unequal contexts take longer than their mean would.
double StepTimes::decode(const Work& work) {
  const std::vector<int64_t>& contexts = knots_.contexts;
  const int64_t longest = std::max(around(contexts, work.longest)[0].knot,
                                   contexts[std::min<size_t>(1, contexts.size() - 1)]);
  return interpolate(knots_.decodes, work.decodes, [&](int64_t decodes, double weight) {
    const double even = even_decode(decodes, work.context, weight);
    const double spread = std::min(1 + real(decodes - 1) / 4, kMaxSpread);
    const auto mean = static_cast<int64_t>(real(longest) / spread);
    if (mean == longest || work.longest <= work.context) return even;
    const double excess = weight * (work.longest - work.context) / real(longest - mean);
    return even + take({.decodes = decodes, .context = mean, .longest = longest}, excess) +
           even_decode(decodes, real(mean), -excess);
  });
}

double StepTimes::prefill(const Work& work) {
  const double alone = interpolate(knots_.tokens, work.tokens, [&](int64_t tokens, double weight) {
    return take({.tokens = tokens}, weight);
  });
  if (work.start == 0 && !work.is_packed) return alone;
  const auto correction = [&](int64_t tokens, double weight) {
    return take({.tokens = tokens}, -weight) +
           interpolate(knots_.starts, work.start, [&](int64_t start, double share) {
             return take({.tokens = tokens, .start = start, .is_packed = work.is_packed},
                         weight * share);
           });
  };
  return alone + interpolate(work.is_packed ? knots_.packed_tokens : knots_.coarse_tokens,
                             work.tokens, correction);
}

double StepTimes::saving(const Work& work) {
  const int64_t context = knots_.contexts[0];
  const double added =
      interpolate(knots_.coarse_tokens, work.tokens, [&](int64_t tokens, double weight) {
        return take({.tokens = tokens}, -weight) +
               interpolate(knots_.mixed_decodes, work.decodes, [&](int64_t decodes, double share) {
                 return take({.decodes = decodes, .context = context, .tokens = tokens},
                             weight * share);
               });
      });
  return -added - interpolate(knots_.decodes, work.decodes, [&](int64_t decodes, double weight) {
    return take({.decodes = decodes, .context = context}, -weight);
  });
}

Engine::Time StepTimes::run(const Step& step) {
  const Work work(step);
  const double decoding = step.decodes > 0 ? decode(work) : 0;
  const double reading = step.rows > 0 ? prefill(work) : 0;
  const double seconds = decoding + reading - (step.decodes * step.rows > 0 ? saving(work) : 0);
  witness(step, work, seconds);
  return {seconds, reading / (decoding + reading)};
}

double StepTimes::transfer(int64_t pages) {
  return interpolate(knots_.pages, real(pages),
                     [&](int64_t knot, double weight) { return take({.pages = knot}, weight); });
}

void StepTimes::witness(const Step& step, const Work& work, double seconds) {
  if (interval_ == 0) interval_ = seconds;
  for (busy_ += seconds; interval_ > 0 && real(std::ssize(witnesses_)) * interval_ < busy_;) {
    if (witnesses_.size() == kKeptWitnesses) {
      for (size_t i = 1; i < kKeptWitnesses / 2; ++i) witnesses_[i] = std::move(witnesses_[2 * i]);
      witnesses_.resize(kKeptWitnesses / 2);
      interval_ *= 2;
      continue;
    }
    Witness& kept = witnesses_.emplace_back(
        Witness{{}, row_starts(*work.reader, step.row_tokens), step.row_tokens, seconds});
    for (const Span& row : work.decoder->decodes) kept.contexts.push_back(row.start);
    kept.contexts.resize(step.decodes);
    kept.starts.resize(step.rows);
  }
}

std::vector<Witness> StepTimes::witnesses(size_t count) const {
  count = std::min(count, witnesses_.size());
  std::vector<Witness> chosen;
  chosen.reserve(count);
  for (size_t i = 0; i < count; ++i)
    chosen.push_back(witnesses_[(2 * i + 1) * witnesses_.size() / (2 * count)]);
  return chosen;
}

std::vector<std::pair<Sample, double>> StepTimes::weights() const {
  std::vector<std::pair<Sample, double>> all;
  all.reserve(entries_.size());
  for (const auto& [sample, entry] : entries_) all.emplace_back(sample, entry.weight);
  return all;
}

}  // namespace tilery::serving
