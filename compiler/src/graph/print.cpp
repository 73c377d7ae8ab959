// Writes the text form of docs/graph.md.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "graph/queries.hpp"
#include "graph/spelling.hpp"
#include "tilery/arch/files.hpp"
#include "tilery/compiler/graph.hpp"

namespace tilery {
namespace {

constexpr size_t kUsualLine = 80;

// What stands between an operation's name and its type.
struct Arguments {
  std::string operands;

  std::string operator()(const auto& /*reshape, map or gather*/) const { return operands; }
  std::string operator()(const ir::Input& input) const { return ir::quote(input.name); }
  std::string operator()(const ir::View& view) const {
    std::string indices;
    for (const AffineIndex& index : view.index) {
      indices.append(indices.empty() ? "" : ", ").append(ir::spell_index(index));
    }
    const bool usual_fill = view.fill == 0 && !std::signbit(view.fill);
    return fmt::format("{}[{}]{}", operands, indices,
                       usual_fill ? "" : fmt::format(" fill {}", view.fill));
  }
  std::string operator()(const ir::Constant& constant) const {
    return fmt::format("{}", constant.value);
  }
  std::string operator()(const ir::Iota& iota) const { return fmt::format("axis {}", iota.axis); }
  std::string operator()(const ir::Reduce& reduce) const {
    return fmt::format("{} {} axes {}", to_string(reduce.op), operands,
                       ir::spell_list(reduce.axes));
  }
  std::string operator()(const ir::Contract& contract) const {
    return fmt::format("{} {}", ir::quote(ir::spell_equation(contract)), operands);
  }
  std::string operator()(const ir::Scatter& scatter) const {
    return fmt::format("{} {}", to_string(scatter.op), operands);
  }
  std::string operator()(const ir::Sort& sort) const {
    return fmt::format("{} axis {}{}", operands, sort.axis, sort.descending ? " descending" : "");
  }
  std::string operator()(const ir::Scan& scan) const {
    return fmt::format("{} {} axis {}", to_string(scan.op), operands, scan.axis);
  }
  std::string operator()(const ir::Concatenate& concatenate) const {
    return fmt::format("{} axis {}", operands, concatenate.axis);
  }
  std::string operator()(const ir::Collective& collective) const {
    return fmt::format("{} chips {} stride {} of {}", operands, collective.chips, collective.stride,
                       collective.working_chips);
  }
  std::string operator()(const ir::Loop& loop) const {
    return fmt::format("{} ({}){}{}{}", loop.limit, operands, loop.is_counted ? " counted" : "",
                       loop.flag.empty() ? "" : " while " + ir::quote(loop.flag),
                       loop.is_reversed ? " reversed" : "");
  }
  std::string operator()(const ir::Result& result) const {
    return fmt::format("{} of {}", result.number, operands);
  }
  std::string operator()(const CustomKernel& kernel) const {
    return fmt::format("{} {}{}", ir::quote(kernel.name), operands,
                       kernel.flops ? fmt::format(" flops {}", *kernel.flops) : "");
  }
};

std::string code_statements(std::string_view code) {
  std::string text;
  for (size_t start = 0; start <= code.size();) {
    const size_t end = std::min(code.find('\n', start), code.size());
    text += fmt::format("code {}\n", ir::quote(code.substr(start, end - start)));
    start = end + 1;
  }
  return text;
}

std::string statements(const Graph& graph, const std::string& indent) {
  std::string text;
  std::string_view source;
  for (size_t id = 0; id < graph.nodes().size(); ++id) {
    const ir::Node& node = graph.nodes()[id];
    if (node.source != source) {
      source = node.source;
      text += fmt::format("\n{}source {}\n", indent, ir::quote(source));
    }
    if (const auto* kernel = std::get_if<CustomKernel>(&node.primitive)) {
      text += code_statements(kernel->code);
    }
    if (const auto* loop = std::get_if<ir::Loop>(&node.primitive)) {
      text += fmt::format("{0}body\n{1}{0}end\n", indent, statements(*loop->body, indent + "  "));
    }
    text += fmt::format("{}%{} = {}\n", indent, id, ir::spell_node(node));
  }
  text += '\n';
  for (const auto& [name, value] : graph.outputs()) {
    text += fmt::format("{}output {} %{}\n", indent, ir::quote(name), value.id);
  }
  for (const auto& [input, value] : graph.updates()) {
    text += fmt::format("{}update %{} %{}\n", indent, graph.inputs()[input].id, value.id);
  }
  return text;
}

/// That has all its primitives and types, since a graph is known by its text's digest.
int earliest_version(const Graph& graph) {
  int version = 1;
  for (const ir::Node& node : graph.nodes()) {
    if (compiler::is<ir::ScaledContract>(node) ||
        compiler::is_map(node, MapOp::from_fp4, MapOp::to_fp4)) {
      return 4;
    }
    if (is_fp8(node.type.dtype)) version = std::max(version, 3);
    if (compiler::is<ir::RaggedContract, ir::Loop>(node)) version = std::max(version, 2);
    if (const auto* loop = std::get_if<ir::Loop>(&node.primitive)) {
      version = std::max(version, earliest_version(*loop->body));
    }
  }
  return version;
}

}  // namespace

std::string ir::spell_node(const ir::Node& node) {
  std::string operands;
  for (const Value operand : node.operands) {
    operands.append(operands.empty() ? "%" : ", %").append(std::to_string(operand.id));
  }
  std::string line;
  line.reserve(kUsualLine);
  line.append(ir::operation_name(node.primitive)).append(" ");
  line.append(std::visit(Arguments{std::move(operands)}, node.primitive)).append(" : ");
  line.append(to_string(node.type.dtype)).append(ir::spell_list(node.type.shape));
  return line;
}

std::string Graph::to_text() const {
  return fmt::format("tilery graph {}\n{}end\n", earliest_version(*this), statements(*this, ""));
}

void Graph::save(const std::string& path) const { arch::write_file(path, to_text(), "graph file"); }

}  // namespace tilery
