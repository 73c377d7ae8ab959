#include "compiling/send_time.hpp"

#include "compiling/dry_run.hpp"
#include "tilery/arch/numbers.hpp"
#include "tilery/compiler/tuning.hpp"

namespace tilery::compiling {

Report time_send(const Chip& chip, int64_t num_chips, int64_t senders, int64_t bytes,
                 const Progress& progress) {
  using ir::Collective;
  const int64_t working = 2 * senders;
  if (senders < 1 || working > num_chips) throw Error("each chip that sends needs one to receive");
  const TensorType type{DType::fp32, {arch::ceil_div(bytes, 4)}};
  // With collectives in it, a graph is each chip's own share. The pages are state, so that nothing
  // crosses the host link.
  Graph graph;
  const Value pages = graph.input("pages", type);
  const Value place = graph.weight("chip", {DType::int32, {}});
  const Value received = graph.append(
      {Collective{Collective::receive, 2, senders, working}, {pages, place}, type, ""});
  graph.append(
      {Collective{Collective::send, 2, senders, working}, {pages, place, received}, type, ""});
  graph.update(pages, Value{received.id + 1});
  const Plan plan{.tp = working, .idle = num_chips - working};
  const compiler::Tuning tuning{.progress = progress, .num_chips = num_chips, .plan = plan};
  return dry_run(chip, compiler::compile(graph, chip, tuning).executable,
                 {.trace_name = "transfer of pages", .shortcuts = false}, progress);
}

}  // namespace tilery::compiling
