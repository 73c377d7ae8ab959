#include "kernel/bracket.hpp"

#include "tilery/arch/error.hpp"
#include "tilery/arch/numbers.hpp"
#include "tilery/compiler/executable.hpp"

namespace tilery::compiler {

int hold(Kernel& bracket, int buffer) {
  return bracket.expression.add(Term::load({buffer}, DType::int32));
}

Kernel setup_bracket(int64_t limit, int depth, const std::string& source,
                     std::vector<Buffer>& buffers) {
  Kernel kernel{.output = {add_nothing(buffers)}, .is_setup = true, .source = source};
  hold(kernel, kernel.output.buffer);
  kernel.bracket = std::make_shared<const Bracket>(Bracket{.limit = limit, .depth = depth});
  return kernel;
}

Kernel on_side(Kernel opening, Bracket::Side side) {
  Bracket bracket = *opening.bracket;
  bracket.side = side;
  opening.bracket = std::make_shared<const Bracket>(std::move(bracket));
  return opening;
}

void add_between(const Kernel& opening, std::span<const Kernel> body,
                 std::vector<Kernel>& kernels) {
  kernels.push_back(opening);
  kernels.insert(kernels.end(), body.begin(), body.end());
  kernels.push_back(on_side(opening, Bracket::Side::closes));
}

int add_nothing(std::vector<Buffer>& buffers) {
  buffers.push_back({.home = Buffer::Home::argument});
  return static_cast<int>(buffers.size()) - 1;
}

void give_rows(int id, int64_t limit, int depth, std::vector<Buffer>& buffers) {
  Buffer whole = buffers[id];
  const int64_t stride = arch::round_up(whole.bytes, Executable::kAlignment);
  if (stride > TensorType::kMaxElements / limit) {
    throw Error("what is made of a loop's rows of weights is larger than any DRAM");
  }
  whole.bytes = stride * limit;
  buffers[id].alias = {static_cast<int>(buffers.size()), stride, limit, depth};
  buffers.push_back(whole);
}

}  // namespace tilery::compiler
