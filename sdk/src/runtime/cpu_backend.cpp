#include <fmt/core.h>

#include <algorithm>
#include <new>

#include "cpu/cpu_program.hpp"
#include "runtime/backend.hpp"
#include "tilery/threads.hpp"
#include "timeline/open_traces.hpp"

namespace tilery::runtime {
namespace {

class CpuStorage : public Storage {
 public:
  explicit CpuStorage(int64_t bytes) : bytes_(bytes), data_(new(std::nothrow) std::byte[bytes]) {
    if (!data_) throw Error(fmt::format("out of host memory: {} bytes are needed", bytes));
  }

  void clear(const Progress& /*progress*/) override { std::fill_n(data(), bytes_, std::byte{}); }
  void write(std::span<const std::byte> source, const Progress& /*progress*/) override {
    std::ranges::copy(source, data());
  }
  void read(std::span<std::byte> destination, const Progress& /*progress*/) override {
    std::copy_n(data(), bytes_, destination.data());
  }

  std::byte* data() { return data_.get(); }

 private:
  int64_t bytes_;
  std::unique_ptr<std::byte[]> data_;
};

std::byte* data_of(Storage* tensor) { return static_cast<CpuStorage*>(tensor)->data(); }

class CpuRunnable : public Runnable {
 public:
  CpuRunnable(const Graph& graph, bool is_traced)
      : program_(graph), updates_(graph.updates()), is_traced_(is_traced) {}

  [[nodiscard]] const Executable* executable() const override { return nullptr; }
  Report run(const Arguments& arguments, const Progress& progress) override {
    std::vector<std::byte*> inputs;
    std::vector<std::byte*> results;
    std::ranges::transform(arguments.inputs, std::back_inserter(inputs), data_of, &Input::storage);
    std::ranges::transform(arguments.outputs, std::back_inserter(results), data_of);
    for (const Graph::Update& update : updates_) results.push_back(inputs[update.input]);
    program_.run(inputs, results, progress, host_threads());
    if (is_traced_) timeline::OpenTraces().add_untimed();
    return {};
  }

 private:
  cpu::CpuProgram program_;
  std::vector<Graph::Update> updates_;
  bool is_traced_;
};

class CpuBackend : public Backend {
 public:
  explicit CpuBackend(bool is_traced) : is_traced_(is_traced) {}

  std::unique_ptr<Storage> allocate(const TensorType& type) override {
    return std::make_unique<CpuStorage>(type.bytes());
  }
  std::unique_ptr<Runnable> compile(const Graph& graph, const Progress& /*progress*/) override {
    return std::make_unique<CpuRunnable>(graph, is_traced_);
  }
  std::unique_ptr<Runnable> load(Executable /*executable*/, int64_t /*earlier_loads*/) override {
    throw Error("the target 'cpu' runs graphs, not executables; use 'sim'");
  }

 private:
  bool is_traced_;
};

}  // namespace

std::unique_ptr<Backend> open_cpu(const DeviceOptions& options) {
  return std::make_unique<CpuBackend>(!options.trace_name.empty());
}

}  // namespace tilery::runtime
