#include "verify/unroll.hpp"

#include <span>

#include "tilery/compiler/program_builder.hpp"

namespace tilery::verify {
namespace {

using arch::Opcode;

class Unroller {
 public:
  Unroller(const Executable::Code& code, size_t core, Part& unrolled)
      : kernels_(code.kernels), words_(code.cores[core]), core_(core), unrolled_(unrolled) {
    unrolled.code.cores[core].clear();
  }

  void unroll() {
    for (size_t kernel = 0; kernel < kernels_.size();) {
      size_t later = kernel;
      while (later < kernels_.size() && kernels_[later].shares_code == 0) ++later;
      const size_t first = later - (later < kernels_.size() ? kernels_[later].shares_code : 0);
      for (; kernel < first; ++kernel) begin_kernel(kernel, {});
      if (later < kernels_.size()) kernel = unroll_loop(first, later - first);
    }
    copy_up_to(std::ssize(words_));
  }

 private:
  /// Returns the kernel after the loop's last.
  size_t unroll_loop(size_t first, size_t length) {
    const int64_t past = kernels_[first + length].first_word[core_];
    int64_t loop = 0, body = 0, end = 0;
    for (int64_t at = done_, depth = 0; at < past; at += arch::instruction_words(words_[at])) {
      const auto opcode = static_cast<Opcode>(words_[at] & 0xff);
      if (opcode == Opcode::loop && depth++ == 0) {
        loop = at;
        body = at + arch::instruction_words(words_[at]);
      }
      if (opcode == Opcode::end && --depth == 0) end = at;
    }
    const std::optional<arch::Instruction> steps = arch::decode(words_.subspan(end));
    if (!steps || loop == end) throw Error("the executable's layers share code, but have no loop");

    copy_up_to(loop);
    size_t kernel = first;
    for (int64_t row = 0;
         row == 0 || (kernel < kernels_.size() && kernels_[kernel].shares_code > 0); ++row) {
      ProgramBuilder code;
      for (const auto& [slot, step] : steps->settings)
        code.set(static_cast<int>(step.reg), row * step.constant);
      std::vector<arch::Word> setting = code.finish();
      setting.pop_back();  // the `halt`
      append(setting);
      done_ = body;
      for (size_t i = 0; i < length; ++i) begin_kernel(kernel++, setting);
      copy_up_to(end);
    }
    done_ = past;
    return kernel;
  }

  void begin_kernel(size_t kernel, std::span<const arch::Word> setting) {
    copy_up_to(kernels_[kernel - kernels_.at(kernel).shares_code].first_word[core_]);
    Executable::Kernel& own = unrolled_.code.kernels[kernel];
    own.first_word[core_] = std::ssize(unrolled_.code.cores[core_]);
    own.shares_code = 0;
    append(setting);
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

  const std::vector<Executable::Kernel>& kernels_;
  const std::span<const arch::Word> words_;
  const size_t core_;
  Part& unrolled_;
  int64_t done_ = 0;  // of `words_`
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
