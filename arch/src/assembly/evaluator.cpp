#include "assembly/evaluator.hpp"

#include <fmt/core.h>

#include <charconv>
#include <limits>

#include "tilery/arch/error.hpp"

namespace tilery::arch {
namespace {

using Kind = Quantity::Kind;

struct Operator {
  std::string_view mark;
  int level;  // a higher one binds more tightly
};
// A mark comes before any that is its beginning.
constexpr Operator kOperators[] = {{"||", 0}, {"&&", 1}, {"==", 2}, {"!=", 2}, {"<=", 2},
                                   {">=", 2}, {"<", 2},  {">", 2},  {"+", 3},  {"-", 3},
                                   {"*", 4},  {"/", 4},  {"%", 4}};

Quantity whole(int64_t value) { return {Kind::whole, value}; }

Quantity literal(std::string_view text) {
  const bool is_hexadecimal = text.starts_with("0x");
  if (!is_hexadecimal && text.find_first_of(".eE") != std::string_view::npos) {
    double value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error == std::errc() && end == text.data() + text.size()) return {Kind::real, {}, value};
  }
  const auto value = static_cast<int64_t>(parse_unsigned(text));
  if (value < 0) throw Error(fmt::format("{} does not fit in 64 signed bits", excerpt(text)));
  return {is_hexadecimal ? Kind::bits : Kind::whole, value};
}

/// What a name means in all assembly, if anything.
std::optional<Quantity> built_in(std::string_view name) {
  if (const auto number = numbered(name, 'r', kScalarRegisters)) {
    return *number == 0 ? whole(0) : Quantity{Kind::reg, reg(*number)};
  }
  if (const auto number = numbered(name, 's', kSemaphores)) return whole(int64_t{1} << *number);
  if (const auto type = find_element_type(name)) return whole(*type);
  if (name == "inf") return Quantity{Kind::real, {}, std::numeric_limits<double>::infinity()};
  if (name == "nan") return Quantity{Kind::real, {}, std::numeric_limits<double>::quiet_NaN()};
  return std::nullopt;
}

template <class Number>
std::optional<bool> decide(std::string_view mark, Number a, Number b) {
  if (mark == "||") return a != 0 || b != 0;
  if (mark == "&&") return a != 0 && b != 0;
  if (mark == "==") return a == b;
  if (mark == "!=") return a != b;
  if (mark == "<=") return a <= b;
  if (mark == ">=") return a >= b;
  if (mark == "<") return a < b;
  if (mark == ">") return a > b;
  return std::nullopt;
}

int64_t apply_to_wholes(std::string_view mark, int64_t a, int64_t b) {
  if (const auto truth = decide(mark, a, b)) return *truth ? 1 : 0;
  int64_t result = 0;
  bool overflows = false;
  if (mark == "+") {
    overflows = __builtin_add_overflow(a, b, &result);
  } else if (mark == "-") {
    overflows = __builtin_sub_overflow(a, b, &result);
  } else if (mark == "*") {
    overflows = __builtin_mul_overflow(a, b, &result);
  } else if (b == 0) {
    throw Error(fmt::format("{} is divided by zero", a));
  } else {
    overflows = a == std::numeric_limits<int64_t>::min() && b == -1;
    if (!overflows) result = mark == "/" ? a / b : a % b;
  }
  if (overflows) throw Error(fmt::format("{} {} {} does not fit in 64 signed bits", a, mark, b));
  return result;
}

Quantity apply_to_reals(std::string_view mark, double a, double b) {
  if (const auto truth = decide(mark, a, b)) return whole(*truth ? 1 : 0);
  if (mark == "+") return {Kind::real, {}, a + b};
  if (mark == "-") return {Kind::real, {}, a - b};
  if (mark == "*") return {Kind::real, {}, a * b};
  if (mark == "/") return {Kind::real, {}, a / b};
  throw Error(fmt::format("'{}' takes whole numbers", mark));
}

Quantity apply(std::string_view mark, const Quantity& a, const Quantity& b) {
  if (a.operand.reg != 0 || b.operand.reg != 0) {
    const bool adds = mark == "+" && (a.is_whole() || b.is_whole());
    if (!adds && !(mark == "-" && b.is_whole())) {
      throw Error("a register can only have a whole number added or taken away; use 'scalar'");
    }
    return {Kind::relative, reg(a.operand.reg + b.operand.reg) +
                                apply_to_wholes(mark, a.operand.constant, b.operand.constant)};
  }
  if (a.is_whole() && b.is_whole()) {
    return whole(apply_to_wholes(mark, a.operand.constant, b.operand.constant));
  }
  const auto real = [](const Quantity& each) {
    return each.is_whole() ? static_cast<double>(each.operand.constant) : each.real;
  };
  return apply_to_reals(mark, real(a), real(b));
}

}  // namespace

uint64_t parse_unsigned(std::string_view text) {
  const bool is_hexadecimal = text.starts_with("0x");
  const std::string_view digits = text.substr(is_hexadecimal ? 2 : 0);
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value,
                                            is_hexadecimal ? 16 : 10);
  if (error != std::errc() || end != digits.data() + digits.size()) {
    throw Error(fmt::format("'{}' is not a number of at most 64 bits", excerpt(text)));
  }
  return value;
}

Evaluator::Evaluator(Scanner& scanner, const Symbols& symbols) : scanner_(scanner) {
  for (const auto& [name, operand] : symbols) {
    const Kind of_register = operand.constant == 0 ? Kind::reg : Kind::relative;
    names_[name] = {operand.reg == 0 ? Kind::whole : of_register, operand};
  }
}

Quantity Evaluator::expression() { return binary(0); }

Quantity Evaluator::binary(int level) {
  Quantity left = term();
  while (true) {
    const std::string_view rest = scanner_.rest();
    const Operator* next = std::ranges::find_if(
        kOperators, [&](const Operator& each) { return rest.starts_with(each.mark); });
    if (next == std::end(kOperators) || next->level < level) return left;
    scanner_.expect(next->mark);
    left = apply(next->mark, left, binary(next->level + 1));
  }
}

Quantity Evaluator::term() {
  if (depth_++ > kExpressionDepth) {
    throw Error(fmt::format("an expression nests more than {} deep", kExpressionDepth));
  }
  Quantity value;
  if (scanner_.accept("-")) {
    value = apply("*", whole(-1), term());
  } else if (scanner_.accept("(")) {
    value = expression();
    scanner_.expect(")");
  } else {
    value = scanner_.at_digit() ? literal(scanner_.number()) : named();
  }
  --depth_;
  return value;
}

Quantity Evaluator::named() {
  const bool is_call = scanner_.rest().substr(scanner_.peek_name().size()).starts_with('(');
  const std::string_view name = scanner_.name("a value");
  if (is_call) return call(name);
  if (const auto value = built_in(name)) return *value;
  const auto found = names_.find(name);
  if (found == names_.end()) throw Error(fmt::format("'{}' is not defined", name));
  if (found->second.is_whole()) used_[name] = found->second.operand.constant;
  return found->second;
}

Quantity Evaluator::call(std::string_view function) {
  const auto argument = [&](std::string_view after) {
    const Quantity value = expression();
    if (!value.is_whole()) throw Error(fmt::format("{} takes whole numbers", function));
    scanner_.expect(after);
    return value.operand.constant;
  };
  const auto positive = [&](int64_t value) {
    if (value > 0) return value;
    throw Error(fmt::format("{} needs a number above 0, but got {}", function, value));
  };
  scanner_.expect("(");
  if (function == "log2") {
    return whole(63 - std::countl_zero(static_cast<uint64_t>(positive(argument(")")))));
  }
  if (function == "min" || function == "max") {
    const int64_t a = argument(",");
    const int64_t b = argument(")");
    return whole(function == "min" ? std::min(a, b) : std::max(a, b));
  }
  if (function == "ceil_div" || function == "round_up") {
    const int64_t value = argument(",");
    const int64_t step = positive(argument(")"));
    const int64_t steps = value / step + (value % step > 0 ? 1 : 0);
    return whole(function == "ceil_div" ? steps : apply_to_wholes("*", steps, step));
  }
  throw Error(fmt::format("there is no function '{}', only min, max, ceil_div, round_up and log2",
                          function));
}

void Evaluator::define() {
  const std::string_view name = scanner_.name("a name");
  if (built_in(name) || numbered(name, 'v', kLaneRegisters) || names_.contains(name)) {
    throw Error(fmt::format("'{}' is already defined", name));
  }
  scanner_.expect("=");
  const Quantity value = expression();
  names_[name] = value;
}

void Evaluator::require() {
  constexpr size_t kLongestText = 200;
  constexpr int kMaxValues = 12;
  used_.clear();
  std::string_view condition = scanner_.rest();
  const Quantity holds = expression();
  if (!holds.is_whole()) throw Error("'require' takes a comparison or a whole number");
  condition.remove_suffix(scanner_.rest().size());
  condition = condition.substr(0, condition.find_first_of("#\\"));
  condition = condition.substr(0, condition.find_last_not_of(" \t\r") + 1);
  const std::string_view reason = scanner_.accept(",") ? scanner_.quoted() : "";
  if (holds.operand.constant != 0) return;

  std::string message = "it requires " + excerpt(condition, kLongestText);
  if (!reason.empty()) message += fmt::format(" ({})", excerpt(reason, kLongestText));
  int shown = 0;
  for (const auto& [name, value] : used_) {
    if (shown == kMaxValues) break;
    message += fmt::format(", {}{} is {}", shown++ == 0 ? "but " : "", name, value);
  }
  throw Error(message);
}

}  // namespace tilery::arch
