// The request-level simulator, and what prices its runs.
#include "tilery/simulator/serving.hpp"

#include <nanobind/stl/function.h>

#include <cmath>

#include "compiling/send_time.hpp"
#include "interruptible.hpp"
#include "tilery/simulator/step_times.hpp"

namespace tilery::python {
namespace {

/// Runs each step in Python, which gives its seconds.
class CalledEngine final : public serving::Engine {
 public:
  explicit CalledEngine(nb::callable run) : run_(std::move(run)) {}

  Time run(const serving::Step& step) override {
    const double seconds = nb::cast<double>(run_(nb::cast(step, nb::rv_policy::reference)));
    return {seconds, step.rows > 0 ? 1.0 : 0.0};
  }
  double transfer(int64_t /*pages*/) override { throw Error("this engine sends no pages"); }

 private:
  nb::callable run_;
};

serving::Load make_load(const std::vector<double>& arrivals, const std::vector<int64_t>& inputs,
                        const std::vector<int64_t>& outputs,
                        std::vector<std::vector<int64_t>> prefixes, int64_t prefix_block_tokens,
                        int64_t concurrency) {
  serving::Load load{{}, concurrency, prefix_block_tokens};
  prefixes.resize(arrivals.size());
  load.requests.reserve(arrivals.size());
  for (size_t i = 0; i < arrivals.size(); ++i)
    load.requests.push_back({arrivals[i], inputs.at(i), outputs.at(i), std::move(prefixes[i])});
  return load;
}

/// It keeps the GIL, as engines call Python.
serving::Outcome serve(const serving::Load& load, const serving::Server& server,
                       serving::Engine& engine, nb::handle observer) {
  return simulate(load, server, engine, [&](std::string_view phase, int64_t done, int64_t total) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    observer(phase, done, total);
    return true;
  });
}

/// For its price: the same work, spread over so many chips and so long a time.
Report spread_over(Report report, int64_t num_chips, double seconds) {
  report.num_chips = num_chips;
  report.transfer_cycles = 0;
  report.tensor_bytes = 0;  // a sample's is of its own small pool, so it bounds no GPU
  report.counters[arch::Counter::cycles] = std::llround(seconds * report.chip->clock);
  return report;
}

void bind_steps(nb::module_& module) {
  using namespace serving;
  nb::class_<Span>(module, "Span")
      .def_ro("request", &Span::request)
      .def_ro("start", &Span::start)
      .def_ro("tokens", &Span::tokens)
      .def_prop_ro("pages", [](const Span& span) {
        return std::vector(span.pages.begin(), span.pages.end());
      });
  nb::class_<Step::Rank>(module, "Rank")
      .def_ro("decodes", &Step::Rank::decodes)
      .def_ro("chunks", &Step::Rank::chunks);
  nb::class_<Step>(module, "Step")
      .def_ro("ranks", &Step::ranks)
      .def_ro("decodes", &Step::decodes)
      .def_ro("rows", &Step::rows)
      .def_ro("row_tokens", &Step::row_tokens)
      .attr("GRANULE") = Step::kGranule;
  nb::class_<Sample>(module, "Sample")
      .def_ro("decodes", &Sample::decodes)
      .def_ro("context", &Sample::context)
      .def_ro("longest", &Sample::longest)
      .def_ro("tokens", &Sample::tokens)
      .def_ro("start", &Sample::start)
      .def_ro("is_packed", &Sample::is_packed)
      .def_ro("pages", &Sample::pages);
  nb::class_<Knots>(module, "Knots")
      .def(nb::init<>())
      .def_rw("decodes", &Knots::decodes)
      .def_rw("contexts", &Knots::contexts)
      .def_rw("tokens", &Knots::tokens)
      .def_rw("starts", &Knots::starts)
      .def_rw("pages", &Knots::pages)
      .def_rw("mixed_decodes", &Knots::mixed_decodes)
      .def_rw("coarse_tokens", &Knots::coarse_tokens)
      .def_rw("packed_tokens", &Knots::packed_tokens);
  nb::class_<Witness>(module, "Witness")
      .def_ro("contexts", &Witness::contexts)
      .def_ro("starts", &Witness::starts)
      .def_ro("row_tokens", &Witness::row_tokens)
      .def_ro("seconds", &Witness::seconds);
  const nb::class_<Engine> engine(module, "Engine");
  nb::class_<CalledEngine, Engine>(module, "CalledEngine").def(nb::init<nb::callable>());
  nb::class_<StepTimes, Engine>(module, "StepTimes")
      .def(nb::init<Knots, StepTimes::Sampler>())
      .def("weights", &StepTimes::weights)
      .def("witnesses", &StepTimes::witnesses);
}

}  // namespace

void bind_serving(nb::module_& module) {
  using namespace serving;
  bind_steps(module);
  const nb::class_<Load> load(module, "Load");
  nb::class_<Server>(module, "Server")
      .def(nb::init<>())
      .def_rw("policy", &Server::policy)
      .def_rw("replicas", &Server::replicas)
      .def_rw("prefill_replicas", &Server::prefill_replicas)
      .def_rw("ranks", &Server::ranks)
      .def_rw("pages", &Server::pages)
      .def_rw("page_tokens", &Server::page_tokens)
      .def_rw("max_batch", &Server::max_batch)
      .def_rw("chunk_tokens", &Server::chunk_tokens)
      .def_rw("lone_tokens", &Server::lone_tokens)
      .def_rw("row_tokens", &Server::row_tokens)
      .def_rw("max_positions", &Server::max_positions)
      .def_rw("drafted_tokens", &Server::drafted_tokens)
      .def_rw("acceptance", &Server::acceptance)
      .def_rw("reuses_prefixes", &Server::reuses_prefixes)
      .def_rw("host_seconds", &Server::host_seconds);
  nb::class_<Outcome>(module, "Outcome")
      .def_ro("arrived", &Outcome::arrived)
      .def_ro("admitted", &Outcome::admitted)
      .def_ro("first_token", &Outcome::first_token)
      .def_ro("finished", &Outcome::finished)
      .def_ro("steps", &Outcome::steps)
      .def_ro("preemptions", &Outcome::preemptions)
      .def_ro("prefilled_tokens", &Outcome::prefilled_tokens)
      .def_ro("reused_tokens", &Outcome::reused_tokens)
      .def_ro("decoded_rows", &Outcome::decoded_rows)
      .def_ro("transferred_pages", &Outcome::transferred_pages)
      .def_ro("peak_pages", &Outcome::peak_pages)
      .def_ro("peak_batch", &Outcome::peak_batch)
      .def_ro("prefill_seconds", &Outcome::prefill_seconds)
      .def_ro("decode_seconds", &Outcome::decode_seconds);
  module.def("policy_names", &policy_names);
  module.def("make_load", &make_load);
  module.def("serve", &serve);
  module.def("spread_over", &spread_over);
  module.def("time_send", [](const Chip& chip, int64_t num_chips, int64_t senders, int64_t bytes,
                             nb::handle observer) {
    return interruptible(observer, [&](const Progress& progress) {
      return compiling::time_send(chip, num_chips, senders, bytes, progress);
    });
  });
}

}  // namespace tilery::python
