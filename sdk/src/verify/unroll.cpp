#include "verify/unroll.hpp"

#include <span>
#include <utility>

#include "runtime/layer_loops.hpp"
#include "tilery/compiler/program_builder.hpp"

namespace tilery::verify {
namespace {

class Unroller {
 public:
  Unroller(const Executable::Code& code, size_t core, Part& unrolled)
      : code_(code), words_(code.cores[core]), core_(core), unrolled_(unrolled) {
    unrolled.code.cores[core].clear();
  }

  void unroll() {
    for (const runtime::LayerLoop& loop : runtime::LayerLoop::all_of(code_)) {
      while (next_ < loop.first) begin_kernel({});
      unroll(loop);
    }
    while (next_ < code_.kernels.size()) begin_kernel({});
    copy_up_to(std::ssize(words_));
  }

 private:
  void unroll(const runtime::LayerLoop& loop) {
    const runtime::LayerLoop::Words place = loop.words(code_, core_);
    const std::optional<arch::Instruction> steps = arch::decode(words_.subspan(place.end));
    if (!steps) throw Error("the executable's loop over layers has no end");

    copy_up_to(place.loop);
    for (int64_t row = 0; std::cmp_less(row, loop.iterations); ++row) {
      ProgramBuilder code;
      for (const auto& [slot, step] : steps->settings)
        code.set(static_cast<int>(step.reg), row * step.constant);
      std::vector<arch::Word> setting = code.finish();
      setting.pop_back();  // the `halt`
      append(setting);
      done_ = place.body;
      for (size_t i = 0; i < loop.length; ++i) begin_kernel(setting);
      copy_up_to(place.end);
    }
    done_ = place.past;
  }

  void begin_kernel(std::span<const arch::Word> setting) {
    const size_t kernel = next_++;
    copy_up_to(code_.kernels[kernel - code_.kernels.at(kernel).shares_code].first_word[core_]);
    Executable::Kernel& own = unrolled_.code.kernels[kernel];
    own.first_word[core_] = std::ssize(unrolled_.code.cores[core_]);
    own.shares_code = 0;
    if (!own.is_looped) append(setting);  // or a loop of the graph would grow
    unrolled_.moved[kernel][core_] = std::ssize(unrolled_.code.cores[core_]) - done_;
  }

  void copy_up_to(int64_t word) {
    if (word > done_) append(words_.subspan(done_, word - done_));
    done_ = word;
  }
  void append(std::span<const arch::Word> words) {
    std::vector<arch::Word>& all = unrolled_.code.cores[core_];
    all.insert(all.end(), words.begin(), words.end());
  }

  const Executable::Code& code_;
  const std::span<const arch::Word> words_;
  const size_t core_;
  Part& unrolled_;
  int64_t done_ = 0;  // of `words_`
  size_t next_ = 0;   // kernel
};

}  // namespace

Part with_layers_unrolled(const Part& whole) {
  Part unrolled = whole;
  unrolled.moved.assign(whole.code.kernels.size(), std::vector<int64_t>(whole.code.cores.size()));
  for (size_t core = 0; core < whole.code.cores.size(); ++core) {
    Unroller(whole.code, core, unrolled).unroll();
  }
  return unrolled;
}

}  // namespace tilery::verify
