#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "tile_ir/program.hpp"

namespace tilery::compiler::tile {
namespace {

constexpr std::array<const char*, Op::kMaxLag + 1> kLateness = {"", ", an iteration late",
                                                                ", two iterations late"};

using Kind = Scalar::Kind;

void add_term(std::string& sum, int64_t factor, const std::string& name) {
  if (factor == 0) return;
  sum += sum.empty() ? (factor < 0 ? "-" : "") : (factor < 0 ? " - " : " + ");
  const int64_t size = std::abs(factor);
  sum += name.empty() ? std::to_string(size) : size == 1 ? name : fmt::format("{} {}", size, name);
}

class Printer {
 public:
  explicit Printer(const Program& program) : program_(program), names_(program.scalars.size()) {}

  std::string print() {
    for (size_t number = 0; number < program_.tiles.size(); ++number) {
      const Tile& tile = program_.tiles[number];
      line(0, fmt::format("t{}: {}, {} x {} B of {}", number, tile.name, tile.slots, tile.bytes,
                          tile.in_accumulators ? "accumulators" : "scratchpad"));
    }
    for (const Op& op : program_.ops) {
      open_ &= op.loops;
      for (const size_t axis : program_.nesting) {
        if (!contains(op.loops & ~open_, axis)) continue;
        const Axis& each = program_.axes[axis];
        line(open_, fmt::format("for i{} in {}{}:", axis, each.split > 1 ? "its share of " : "",
                                spell(each.count)));
        open_ |= only(axis);
      }
      const std::string text =
          std::visit([&](const auto& fields) { return spell(op, fields); }, op.fields);
      line(open_, text + kLateness.at(op.lag));
    }
    return text_;
  }

 private:
  void line(AxisSet loops, const std::string& text) {
    text_ += std::string(2 * static_cast<size_t>(std::popcount(loops)), ' ') + text + '\n';
  }

  /// A scalar that is no sum gets a name, and a line before its first use.
  std::string spell(Operand x) {
    std::string sum;
    if (x.reg != 0) {
      std::string& name = names_[x.reg - 1];
      if (name.empty()) name = name_of(program_.scalars[x]);
      sum = name;
    }
    add_term(sum, x.constant, "");
    return sum.empty() ? "0" : sum;
  }

  std::string name_of(const Scalar& scalar) {
    if (scalar.kind == Kind::tile) return fmt::format("t{}", scalar.id);
    if (scalar.kind == Kind::buffer) return fmt::format("b{}", scalar.id);
    if (scalar.kind == Kind::chip) return "chip";
    const auto [a, b, c] = scalar.operands;
    std::string text = scalar.kind == Kind::affine && a.reg == 0 ? "" : spell(a);
    if (scalar.kind == Kind::affine) {
      for (size_t axis = 0; axis < scalar.numbers.size(); ++axis) {
        add_term(text, scalar.numbers[axis], fmt::format("i{}", axis));
      }
      return text;
    }
    if (scalar.kind == Kind::compute) {
      text = fmt::format("{}({}, {})", arch::field_choices("op")[scalar.id].name, text, spell(b));
      if (c.reg != 0) text += " + " + spell(c);
    } else {
      text = scalar.kind == Kind::read ? fmt::format("read({})", text)
                                       : fmt::format("by core {}", scalar.numbers);
    }
    const std::string name = fmt::format("x{}", next_name_++);
    line(open_, fmt::format("{} = {}", name, text));
    return name;
  }

  /// Outermost first, without the dimensions of one element.
  template <size_t Count>
  std::string shape(const std::array<Operand, Count>& sizes) {
    std::vector<std::string> sides;
    for (const Operand size : sizes) {
      if (size != Operand(1)) sides.insert(sides.begin(), spell(size));
    }
    return sides.empty() ? "1" : fmt::format("{}", fmt::join(sides, " x "));
  }

  std::string spell(const Op& op, const Copy& copy) {
    if (const auto& message = op.message) {
      return fmt::format("{} '{}' {} chip {}", message->waits ? "await" : "say",
                         message->kind == Message::ready ? "ready" : "arrived",
                         message->waits ? "from" : "to", spell(message->chip));
    }
    if (copy.size[0] == Operand(0) && op.sends) return "tell core " + spell(op.sends->core);
    if (copy.size[0] == Operand(0)) return fmt::format("wait for {} send(s)", op.receives);
    const std::string local = spell(copy.local);
    const std::string sizes = shape(copy.size);
    std::string text = fmt::format(
        "{} {} [{}] {} {} at {}", op.sends ? "send" : arch::field_choices("engine")[op.engine].name,
        local, sizes, op.engine == arch::Engine::load ? "from" : "to",
        op.in_dram ? "DRAM" : "shared SRAM", spell(copy.global));
    if (copy.indexed != Operand(0)) text += ", indexed by " + spell(copy.indices);
    if (op.sends) text += ", telling core " + spell(op.sends->core);
    if (op.receives > 0) text += fmt::format(", after {} send(s)", op.receives);
    if (op.multicast.sharers > 1)
      text += fmt::format(", multicast to {} {}", op.multicast.sharers,
                          op.multicast.is_direct() ? "scratchpads" : "cores");
    if (op.kept == 0) return text;
    text += program_.tiles[op.writes].kept != 0 ? ", kept in the scratchpad over"
                                                : ", kept in shared SRAM over";
    for (const size_t axis : program_.nesting) {
      if (contains(op.kept, axis)) text += fmt::format(" i{}", axis);
    }
    return text;
  }

  std::string spell(const Op& /*op*/, const Matmul& matmul) {
    const auto scaled = [&](Operand values, Operand scales) {
      const std::string name = spell(values);
      return arch::is_fp4(matmul.type.constant) ? fmt::format("({} * {})", name, spell(scales))
                                                : name;
    };
    const std::array names = {spell(matmul.out),
                              scaled(matmul.a, matmul.a_scales),
                              scaled(matmul.b, matmul.b_scales),
                              shape(matmul.m),
                              spell(matmul.n),
                              shape(matmul.k),
                              spell(matmul.batch)};
    return fmt::format("matmul {} {}= {} @ {} [m {}, n {}, k {}{}]", names[0],
                       matmul.accumulate == Operand(0) ? "" : "+", names[1], names[2], names[3],
                       names[4], names[5], names[6] == "1" ? "" : ", batch " + names[6]);
  }

  std::string spell(const Op& op, const Vector& vector) {
    std::vector<std::string> inputs(vector.inputs.constant);
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = spell(vector.in[i]);
    const std::string out = spell(vector.out);
    const std::string_view reduction = arch::field_choices("reduce")[vector.reduce.constant].name;
    return fmt::format("vector {} = {}({}) [{}] in {} lane steps", out,
                       reduction == "none" ? "map" : reduction, fmt::join(inputs, ", "),
                       shape(vector.size), op.program.size());
  }

  const Program& program_;
  std::vector<std::string> names_;  // of each scalar
  int next_name_ = 0;
  AxisSet open_ = 0;
  std::string text_;
};

}  // namespace

std::string to_text(const Program& program) { return Printer(program).print(); }

}  // namespace tilery::compiler::tile
