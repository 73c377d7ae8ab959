#include "graph/spelling.hpp"

#include <fmt/core.h>

#include "tilery/arch/error.hpp"

namespace tilery::ir {
namespace {

void add_term(std::string& sum, int64_t factor, std::string_view variable) {
  if (factor == 0) return;
  if (!sum.empty()) {
    sum += factor < 0 ? " - " : " + ";
  } else if (factor < 0) {
    sum += '-';
  }
  const auto bits = static_cast<uint64_t>(factor);
  const uint64_t magnitude = factor < 0 ? -bits : bits;
  if (variable.empty() || magnitude != 1) sum += std::to_string(magnitude);
  if (!variable.empty() && magnitude != 1) sum += '*';
  sum += variable;
}

struct OperationName {
  std::string_view operator()(const Input& input) { return input.is_weight ? "weight" : "input"; }
  std::string_view operator()(const View&) { return "view"; }
  std::string_view operator()(const Reshape&) { return "reshape"; }
  std::string_view operator()(const Constant&) { return "constant"; }
  std::string_view operator()(const Iota&) { return "iota"; }
  std::string_view operator()(const Map& map) { return to_string(map.op); }
  std::string_view operator()(const Reduce&) { return "reduce"; }
  std::string_view operator()(const Contract&) { return "contract"; }
  std::string_view operator()(const RaggedContract&) { return "ragged_contract"; }
  std::string_view operator()(const ScaledContract&) { return "scaled_contract"; }
  std::string_view operator()(const Gather&) { return "gather"; }
  std::string_view operator()(const Scatter&) { return "scatter"; }
  std::string_view operator()(const Scan&) { return "scan"; }
  std::string_view operator()(const Sort&) { return "sort"; }
  std::string_view operator()(const Concatenate&) { return "concatenate"; }
  std::string_view operator()(const Loop&) { return "loop"; }
  std::string_view operator()(const Result&) { return "result"; }
  std::string_view operator()(const CustomKernel&) { return "custom"; }
  std::string_view operator()(const Collective& collective) {
    constexpr std::array kNames = {"all_reduce", "all_gather", "reduce_scatter",
                                   "all_to_all", "receive",    "send"};
    return collective.kind < kNames.size() ? kNames[collective.kind] : "collective";
  }
};

}  // namespace

std::string quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (letter == '"' || letter == '\\') quoted += '\\';
    if (byte >= ' ' && byte <= '~') {
      quoted += letter;
    } else {
      quoted += fmt::format("\\x{:02x}", byte);
    }
  }
  return quoted + '"';
}

std::string spell_list(const std::vector<int64_t>& numbers) {
  std::string list = "[";
  for (const int64_t number : numbers) {
    if (list.size() > 1) list += ", ";
    list += std::to_string(number);
  }
  list += ']';
  return list;
}

std::string spell_index(const AffineIndex& index) {
  std::string sum;
  for (size_t j = 0; j < index.steps.size(); ++j) {
    if (index.steps[j] != 0) add_term(sum, index.steps[j], "i" + std::to_string(j));
  }
  add_term(sum, index.offset, "");
  return sum.empty() ? "0" : sum;
}

std::string spell_equation(const Contract& contract) {
  return fmt::format("{},{}->{}", contract.lhs, contract.rhs, contract.result);
}

Contract parse_equation(std::string_view equation) {
  const size_t comma = equation.find(',');
  const size_t arrow = equation.find("->", comma);
  if (arrow == std::string_view::npos) {
    throw Error(
        fmt::format("contract: the equation {} must have the form \"mk,kn->mn\"", quote(equation)));
  }
  return {std::string(equation.substr(0, comma)),
          std::string(equation.substr(comma + 1, arrow - comma - 1)),
          std::string(equation.substr(arrow + 2))};
}

std::string_view operation_name(const Primitive& primitive) {
  return std::visit(OperationName{}, primitive);
}

}  // namespace tilery::ir
