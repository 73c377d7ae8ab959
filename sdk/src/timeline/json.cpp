// The Trace Event Format. Its processes are the groups of tracks, and its threads the tracks.
#include <fmt/format.h>

#include <array>
#include <cmath>
#include <iterator>

#include "report/json.hpp"
#include "tilery/arch/isa.hpp"
#include "timeline/timeline.hpp"

namespace tilery::timeline {
namespace {

using Path = simulator::Tracer::Path;

constexpr int kFormatVersion = 1;
constexpr std::array kRowNames = {"launches", "steps", "kernels"};
constexpr int kNotesRow = kRowNames.size();
constexpr std::array<const char*, arch::kEngines> kEngineNames = {"load", "store", "matrix",
                                                                  "vector"};

/// Perfetto keeps whole nanoseconds. Rounding both ends of a slice keeps neighbours apart.
std::string microseconds(int64_t nanoseconds) {
  return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
}

std::string name_of(const Series& series) {
  if (series.channel != Series::kWhole) return fmt::format("DRAM channel {}", series.channel);
  switch (series.path) {
    case Path::dram_read: return "DRAM read";
    case Path::dram_write: return "DRAM write";
    case Path::shared_sram: return "shared SRAM";
    case Path::next_chip: return "link to next chip";
    case Path::previous_chip: return "link to previous chip";
    case Path::next_row: return "link to next row";
    case Path::previous_row: return "link to previous row";
    case Path::to_switch: return "link to switch";
    case Path::from_switch: return "link from switch";
    case Path::host: break;
  }
  return "host link";
}

std::string name_of(const Slice& slice, bool is_engine) {
  if (slice.label) return report::dump(slice.label->name);
  if (!is_engine) return R"("merged")";
  return slice.cycles > slice.waited ? R"("merged: mostly work")" : R"("merged: mostly waits")";
}

std::string arguments_of(const Slice& slice, bool is_engine) {
  const bool is_wait = slice.label && slice.count == 0;
  std::string text = is_wait ? fmt::format(R"("wait_cycles":{})", slice.waited)
                             : fmt::format(R"("cycles":{})", slice.cycles);
  const auto add = [&](const char* key, const auto& value) {
    fmt::format_to(std::back_inserter(text), R"(,"{}":{})", key, value);
  };
  if (is_engine && !is_wait) add("busy_cycles", slice.busy);
  if (!slice.label) {
    if (is_engine) add("wait_cycles", slice.waited);
    add("count", slice.count);
    return text;
  }
  if (slice.early > 0) add("overlapped_cycles", slice.early);
  for (const auto& [key, value] : slice.label->arguments) {
    if (const auto* number = std::get_if<int64_t>(&value)) {
      add(key, *number);
    } else {
      add(key, report::dump(std::get<std::string>(value)));
    }
  }
  return text;
}

class Writer {
 public:
  explicit Writer(const Timeline& timeline) : timeline_(timeline) {}

  std::string write(const std::vector<std::string>& notes) && {
    text_ = fmt::format(R"({{"displayTimeUnit":"ns","otherData":{{"tilery_trace":"{}"}},)"
                        R"("traceEvents":[)",
                        kFormatVersion);
    // Groups and tracks are numbered in the order that they should be shown.
    const int program = group("program");
    for (const auto& [track, slices] : timeline_.outline.tracks()) {
      write_track(program, track.row, kRowNames.at(track.row), slices, false);
    }
    write_notes(program, notes);
    for (const auto& [series, points] : timeline_.bandwidth.series()) {
      write_counter(series.path == Path::host ? program : group(on_chip(series.chip, "traffic")),
                    name_of(series), points);
    }
    for (const auto& [track, slices] : timeline_.engines.tracks()) {
      write_track(group(on_chip(track.chip, fmt::format("core {}", track.core))), track.row,
                  kEngineNames.at(track.row), slices, true);
    }
    text_.back() = '\n';
    text_ += "]}\n";
    return std::move(text_);
  }

 private:
  static constexpr int kRowsInGroup = 10;

  template <class... Values>
  void event(fmt::format_string<Values...> members, Values&&... values) {
    text_ += "\n{";
    fmt::format_to(std::back_inserter(text_), members, std::forward<Values>(values)...);
    text_ += "},";
  }

  [[nodiscard]] std::string on_chip(int chip, const std::string& name) const {
    return timeline_.chips > 1 ? fmt::format("chip {} {}", chip, name) : name;
  }

  void describe(const char* kind, int pid, int tid, const std::string& name) {
    event(R"("ph":"M","pid":{},"tid":{},"name":"{}_name","args":{{"name":"{}"}})", pid, tid, kind,
          name);
    event(R"("ph":"M","pid":{0},"tid":{1},"name":"{2}_sort_index","args":{{"sort_index":{1}}})",
          pid, tid, kind);
  }

  int group(const std::string& name) {
    const auto [found, is_new] = groups_.try_emplace(name, (groups_.size() + 1) * kRowsInGroup);
    if (is_new) describe("process", found->second, found->second, name);
    return found->second;
  }

  int thread(int pid, int row, const char* name) {
    const int tid = pid + 1 + row;
    describe("thread", pid, tid, name);
    return tid;
  }

  void write_track(int pid, int row, const char* name, const std::vector<Slice>& slices,
                   bool is_engine) {
    const int tid = thread(pid, row, name);
    for (const Slice& slice : slices) {
      const int64_t begin = std::llround(slice.begin);
      event(R"("ph":"X","pid":{},"tid":{},"ts":{},"dur":{},"name":{},"args":{{{}}})", pid, tid,
            microseconds(begin), microseconds(std::llround(slice.end) - begin),
            name_of(slice, is_engine), arguments_of(slice, is_engine));
    }
  }

  // Each spans the whole trace, on a line of its own, so that it can be read at any zoom.
  void write_notes(int pid, const std::vector<std::string>& notes) {
    if (notes.empty()) return;
    const int tid = thread(pid, kNotesRow, "notes");
    for (const std::string& note : notes) {
      event(R"("ph":"X","pid":{},"tid":{},"ts":0,"dur":{},"name":{})", pid, tid,
            microseconds(std::llround(timeline_.length)), report::dump(note));
    }
  }

  // A byte in a nanosecond is a GB/s.
  void write_counter(int pid, const std::string& name, const std::vector<double>& points) {
    const double interval = timeline_.bandwidth.interval();
    for (size_t at = 0; at <= points.size(); ++at) {
      const double bytes = at < points.size() ? points[at] : 0;
      if (at > 0 && bytes == points[at - 1]) continue;
      event(R"("ph":"C","pid":{},"ts":{},"name":"{}","args":{{"GB/s":{:.9g}}})", pid,
            microseconds(std::llround(static_cast<double>(at) * interval)), name, bytes / interval);
    }
  }

  const Timeline& timeline_;
  std::map<std::string, int> groups_;
  std::string text_;
};

}  // namespace

std::string to_json(const Timeline& timeline, std::vector<std::string> notes) {
  const auto note_merging = [&](const Slices& slices, const char* what) {
    if (slices.grain() == 0) return;
    notes.push_back(fmt::format(
        "To bound this file, neighbouring {} of under {:.0f} ns were merged. A merged slice has "
        "their sums.",
        what, slices.grain()));
  };
  note_merging(timeline.engines, "instructions and waits");
  note_merging(timeline.outline, "launches, steps and kernels");
  return Writer(timeline).write(notes);
}

}  // namespace tilery::timeline
