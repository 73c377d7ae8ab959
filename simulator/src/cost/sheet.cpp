#include "cost/sheet.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tilery/arch/error.hpp"

namespace tilery::cost {

/// How a node follows from two earlier ones. One that has a single operand is given it twice.
struct Operation {
  double (*compute)(double a, double b);
  const char* form;  ///< in which the operands are written
  // How tightly it holds together, and how tightly each operand must to need no parentheses.
  int binding = 4;
  int left = 0;
  int right = 0;
};

namespace {

constexpr Operation kLine{[](double a, double) { return a; }, "{}"};
constexpr Operation kAdd{[](double a, double b) { return a + b; }, "{} + {}", 1, 1, 1};
constexpr Operation kSubtract{[](double a, double b) { return a - b; }, "{} - {}", 1, 1, 2};
constexpr Operation kMultiply{[](double a, double b) { return a * b; }, "{} * {}", 2, 2, 2};
constexpr Operation kDivide{[](double a, double b) { return a / b; }, "{} / {}", 2, 2, 3};
constexpr Operation kPower{[](double a, double b) { return std::pow(a, b); }, "{} ^ {}", 3, 4, 4};
constexpr Operation kMax{[](double a, double b) { return std::max(a, b); }, "max({}, {})"};
constexpr Operation kSqrt{[](double a, double) { return std::sqrt(a); }, "sqrt({})"};
constexpr Operation kFloor{[](double a, double) { return std::floor(a); }, "floor({})"};
// A ratio that is whole but for rounding must not cost one more.
constexpr Operation kCeil{[](double a, double) { return std::ceil(a * (1 - 1e-12)); }, "ceil({})"};

constexpr size_t kListedMovers = 10;

Term binary(const Operation& operation, Term a, Term b) {
  return (a.sheet != nullptr ? a.sheet : b.sheet)->apply(operation, a, b);
}

bool is_sound(double value) { return std::isfinite(value) && value >= 0; }

/// Moves in each direction, as logarithms added in quadrature.
struct Spread {
  double down = 0;
  double up = 0;
  double largest = 0;

  void add(double typical, double first, double second) {
    largest = std::max({largest, first, second});
    if (typical == 0) return;
    down = std::hypot(down, std::log(std::min({first, second, typical}) / typical));
    up = std::hypot(up, std::log(std::max({first, second, typical}) / typical));
  }
};

double strength(const Mover& mover) {
  return std::max({mover.at_low, mover.at_high, 1.0}) /
         std::min({mover.at_low, mover.at_high, 1.0});
}

}  // namespace

Term operator+(Term a, Term b) { return binary(kAdd, a, b); }
Term operator-(Term a, Term b) { return binary(kSubtract, a, b); }
Term operator*(Term a, Term b) { return binary(kMultiply, a, b); }
Term operator/(Term a, Term b) { return binary(kDivide, a, b); }
Term pow(Term a, Term b) { return binary(kPower, a, b); }
Term max(Term a, Term b) { return binary(kMax, a, b); }
Term sqrt(Term a) { return binary(kSqrt, a, a); }
Term floor(Term a) { return binary(kFloor, a, a); }
Term ceil(Term a) { return binary(kCeil, a, a); }

const Line* Estimate::find(std::string_view name) const {
  const auto found = std::ranges::find(lines, name, &Line::name);
  return found == lines.end() ? nullptr : &*found;
}

Term Sheet::append(const Node& node) {
  if (!node.name.empty()) named_[node.name] = nodes_.size();
  nodes_.push_back(node);
  return {this, nodes_.size() - 1, node.value};
}

size_t Sheet::place(Term term) {
  return term.sheet != nullptr ? term.index : append({.value = term.value}).index;
}

Term Sheet::apply(const Operation& operation, Term a, Term b) {
  return append({&operation, place(a), place(b), operation.compute(a.value, b.value)});
}

Term Sheet::operator[](const std::string& name) {
  if (const auto found = named_.find(name); found != named_.end()) {
    return {this, found->second, nodes_[found->second].value};
  }
  const Input* input = assumptions_.find(name);
  if (input == nullptr) throw Error(fmt::format("the assumptions have no {}", name));
  result_.inputs.push_back(*input);
  return append({.value = input->typical, .name = name});
}

Term Sheet::line(const std::string& name, const std::string& unit, Term term) {
  const size_t index = place(term);
  Line line{.section = section_, .name = name, .unit = unit, .typical = term.value};
  if (term.sheet != nullptr) {
    line.formula = spell(index, false);
    line.arithmetic = spell(index, true);
  }
  if (!is_sound(term.value)) {
    throw Error(fmt::format(
        "{} comes out as {:.4g}{}", name, term.value,
        line.formula.empty() ? "" : fmt::format(": it is {} = {}", line.formula, line.arithmetic)));
  }
  result_.lines.push_back(line);
  return append({&kLine, index, index, term.value, name});
}

// `outer` is how tightly the surroundings bind.
std::string Sheet::spell(size_t index, bool in_numbers, int outer) const {
  const Node& node = nodes_[index];
  if (node.operation != nullptr && node.operation != &kLine) {
    const auto& [compute, form, binding, left, right] = *node.operation;
    const std::string text = fmt::format(fmt::runtime(form), spell(node.a, in_numbers, left),
                                         spell(node.b, in_numbers, right));
    return binding < outer ? "(" + text + ")" : text;
  }
  if (!in_numbers && !node.name.empty()) return node.name;
  const bool is_count = node.value == std::floor(node.value) && node.value < 1e8;
  return is_count ? fmt::format("{:.0f}", node.value) : fmt::format("{:.6g}", node.value);
}

std::vector<double> Sheet::values_with(size_t input, double value) const {
  std::vector<double> values(nodes_.size());
  for (size_t i = 0; i < nodes_.size(); ++i) {
    const Node& node = nodes_[i];
    const bool is_given = node.operation == nullptr;
    values[i] = is_given ? node.value : node.operation->compute(values[node.a], values[node.b]);
    if (i == input) values[i] = value;
    if (node.operation == &kLine && !is_sound(values[i])) {
      throw Error(fmt::format("{} comes out as {:.4g} when {} is {:g}, an end of its range",
                              node.name, values[i], nodes_[input].name, value));
    }
  }
  return values;
}

Estimate Sheet::finish(const std::string& price) {
  std::vector<size_t> places;
  places.reserve(result_.lines.size());
  for (const Line& line : result_.lines) places.push_back(named_.at(line.name));
  std::vector<Spread> spreads(places.size());
  std::ranges::sort(result_.inputs, {}, &Input::key);
  const Term dollars = (*this)[price];
  for (const Input& input : result_.inputs) {
    if (input.low == input.high) continue;
    const std::vector<double> at_low = values_with(named_.at(input.key), input.low);
    const std::vector<double> at_high = values_with(named_.at(input.key), input.high);
    for (size_t i = 0; i < places.size(); ++i) {
      spreads[i].add(result_.lines[i].typical, at_low[places[i]], at_high[places[i]]);
    }
    const Mover mover{input.key, at_low[dollars.index] / dollars.value,
                      at_high[dollars.index] / dollars.value};
    if (strength(mover) > 1) result_.movers.push_back(mover);
  }
  for (size_t i = 0; i < places.size(); ++i) {
    Line& line = result_.lines[i];
    line.low = line.typical / std::exp(spreads[i].down);
    line.high = line.typical > 0 ? line.typical * std::exp(spreads[i].up) : spreads[i].largest;
  }
  std::ranges::stable_sort(result_.movers, std::greater(), strength);
  result_.movers.resize(std::min(result_.movers.size(), kListedMovers));
  return result_;
}

}  // namespace tilery::cost
