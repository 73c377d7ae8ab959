// Reads the text form of docs/graph.md.
#include <fmt/core.h>

#include <memory>
#include <unordered_map>
#include <utility>

#include "graph/line_reader.hpp"
#include "graph/spelling.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/files.hpp"
#include "tilery/arch/text.hpp"
#include "tilery/compiler/graph.hpp"

namespace tilery {
namespace {

using ir::LineReader;

constexpr size_t kMaxGraphBytes = size_t{256} << 20;
constexpr size_t kUsualRank = 4;
static_assert(ir::kVariables.size() == Graph::kMaxRank);

// "[item, item]", perhaps empty.
template <typename Item>
std::vector<Item> read_list(LineReader& line, Item (*read_item)(LineReader&)) {
  std::vector<Item> items;
  line.expect('[');
  if (line.accept(']')) return items;
  items.reserve(kUsualRank);
  do {
    items.push_back(read_item(line));
  } while (line.accept(','));
  if (!line.accept(']')) line.fail_expecting("',' or ']'");
  return items;
}

std::vector<int64_t> read_integers(LineReader& line) {
  return read_list<int64_t>(line, [](LineReader& reader) { return reader.integer(); });
}

int64_t read_axis(LineReader& line) {
  line.expect("axis");
  return line.integer();
}

ReduceOp read_reduce_op(LineReader& line) {
  const std::string_view name = line.word("sum, max or min");
  if (const auto op = ir::find_reduce_op(name)) return *op;
  throw Error(fmt::format("expected sum, max or min, but found {}", ir::quote(name)));
}

ScatterOp read_scatter_op(LineReader& line) {
  const std::string_view name = line.word("set or add");
  if (const auto op = ir::find_scatter_op(name)) return *op;
  throw Error(fmt::format("expected set or add, but found {}", ir::quote(name)));
}

// The step in `index` of the variable that comes next, such as i2.
int64_t& read_variable(LineReader& line, AffineIndex& index) {
  for (size_t j = 0; j < Graph::kMaxRank; ++j) {
    if (!line.accept(ir::kVariables[j])) continue;
    index.steps.reserve(kUsualRank);
    if (index.steps.size() <= j) index.steps.resize(j + 1);
    return index.steps[j];
  }
  line.fail_expecting(fmt::format("a term such as 3, i0 or 2*i{}", Graph::kMaxRank - 1));
}

// Its steps end at the last variable named, since the view's shape comes later in the line.
AffineIndex read_index(LineReader& line) {
  AffineIndex index;
  bool negative = line.accept('-');
  do {
    const bool has_factor = line.at_digit();
    const int64_t factor = has_factor ? line.integer() : 1;
    int64_t& sum = has_factor && !line.accept('*') ? index.offset : read_variable(line, index);
    if (__builtin_add_overflow(sum, negative ? -factor : factor, &sum)) {
      throw Error("view: the terms of an index add up to more than 64 bits");
    }
    negative = line.accept('-');
  } while (negative || line.accept('+'));
  return index;
}

void complete_steps(ir::View& view, const TensorType& type) {
  // The verifier rejects the rank; do not let it multiply the memory of a long list first.
  if (type.rank() > Graph::kMaxRank) return;
  for (AffineIndex& index : view.index) {
    if (index.steps.size() > type.shape.size()) {
      throw Error(fmt::format("view: an index uses i{}, but {} has no such axis",
                              index.steps.size() - 1, to_string(type)));
    }
    index.steps.resize(type.shape.size());
  }
}

class Parser {
 public:
  void read_line(LineReader line) {
    if (line.at_end()) return;
    if (body_ && !body_->ended_) return body_->read_line(line);
    if (ended_) line.fail_expecting("nothing after 'end'");
    if (begun_) {
      read_statement(line);
    } else {
      read_header(line);
    }
    if (!line.at_end()) line.fail_expecting("the end of the line");
  }

  Graph finish() {
    if (!begun_) throw Error("the text is empty, but a graph starts with 'tilery graph'");
    if (!ended_) throw Error("the graph is cut short: its last line must be 'end'");
    return std::move(graph_);
  }

 private:
  void read_header(LineReader& line) {
    if (!line.accept("tilery") || !line.accept("graph")) {
      line.fail_expecting("'tilery graph', which starts every graph");
    }
    if (const int64_t version = line.integer(); version < 1 || version > Graph::kFormatVersion) {
      throw Error(
          fmt::format("the graph has format version {}, but this Tilery reads up to version {}",
                      version, Graph::kFormatVersion));
    }
    begun_ = true;
  }

  void read_statement(LineReader& line) {
    if (line.accept("code")) {
      if (code_) *code_ += '\n';
      code_ = std::move(code_).value_or("") + line.quoted();
      return;
    }
    const bool follows_body = body_ != nullptr;
    if (line.accept('%')) {
      read_node(line);
    } else if (line.accept("body")) {
      begin_body();
    } else if (line.accept("source")) {
      source_ = line.quoted();
    } else if (line.accept("output")) {
      const std::string name = line.quoted();
      graph_.output(name, read_value(line));
    } else if (line.accept("update")) {
      const Value input = read_value(line);
      graph_.update(input, read_value(line));
    } else if (line.accept("end")) {
      ended_ = true;
    } else {
      line.fail_expecting("'%', 'body', 'code', 'source', 'output', 'update' or 'end'");
    }
    if (code_) throw Error("'code' lines must be followed by their custom node");
    if (follows_body && body_) throw Error("a body must be followed by its loop");
  }

  void begin_body() {
    if (depth_ == LoopControl::kMaxDepth) {
      throw Error(fmt::format("loops nest at most {} deep", LoopControl::kMaxDepth));
    }
    body_ = std::make_unique<Parser>();
    body_->begun_ = true;
    body_->depth_ = depth_ + 1;
  }

  ir::Loop read_loop(LineReader& line, std::vector<Value>& operands) {
    if (!body_) throw Error("loop: its 'body' must come first");
    ir::Loop loop{std::make_shared<const Graph>(std::exchange(body_, nullptr)->finish()),
                  line.integer()};
    line.expect('(');
    if (!line.accept(')')) {
      operands = read_operands(line);
      line.expect(')');
    }
    loop.is_counted = line.accept("counted");
    if (line.accept("while")) loop.flag = line.quoted();
    loop.is_reversed = line.accept("reversed");
    return loop;
  }

  void read_node(LineReader& line) {
    const std::string_view label = line.word("a label after '%'");
    if (values_.contains(label)) throw Error(fmt::format("%{} is defined twice", label));
    line.expect('=');
    ir::Node node{.source = source_};
    node.primitive = read_primitive(line, node.operands);
    line.expect(':');
    node.type.dtype = parse_dtype(line.word("a type such as fp32[2, 3]"));
    node.type.shape = read_integers(line);
    if (auto* view = std::get_if<ir::View>(&node.primitive)) complete_steps(*view, node.type);
    values_.emplace(label, graph_.append(std::move(node)));
  }

  ir::Primitive read_primitive(LineReader& line, std::vector<Value>& operands) {
    const std::string_view name = line.word("an operation");
    if (name == "input" || name == "weight") return ir::Input{line.quoted(), name == "weight"};
    if (name == "constant") return ir::Constant{line.number()};
    if (name == "iota") return ir::Iota{read_axis(line)};
    if (name == "contract") {
      ir::Contract contract = ir::parse_equation(line.quoted());
      operands = read_operands(line);
      return contract;
    }
    if (name == "reduce" || name == "scan") {
      const ReduceOp op = read_reduce_op(line);
      operands = read_operands(line);
      if (name == "scan") return ir::Scan{op, read_axis(line)};
      line.expect("axes");
      return ir::Reduce{op, read_integers(line)};
    }
    if (name == "view") {
      operands = read_operands(line);
      ir::View view{read_list(line, read_index)};
      if (line.accept("fill")) view.fill = line.number();
      return view;
    }
    if (name == "scatter") {
      const ScatterOp op = read_scatter_op(line);
      operands = read_operands(line);
      return ir::Scatter{op};
    }
    if (name == "sort") {
      operands = read_operands(line);
      return ir::Sort{read_axis(line), line.accept("descending")};
    }
    if (name == "concatenate") {
      operands = read_operands(line);
      return ir::Concatenate{read_axis(line)};
    }
    if (name == "loop") return read_loop(line, operands);
    if (name == "result") {
      const ir::Result result{static_cast<size_t>(line.integer())};
      line.expect("of");
      operands = read_operands(line);
      return result;
    }
    if (name == "custom") {
      if (!code_) throw Error("custom: 'code' lines must come first");
      CustomKernel kernel{line.quoted(), std::move(*code_)};
      code_.reset();
      operands = read_operands(line);
      if (line.accept("flops")) kernel.flops = line.integer();
      return kernel;
    }
    ir::Primitive primitive = plain_primitive(name);
    operands = read_operands(line);
    return primitive;
  }

  // One that has only operands.
  static ir::Primitive plain_primitive(std::string_view name) {
    if (name == "reshape") return ir::Reshape{};
    if (name == "gather") return ir::Gather{};
    if (name == "ragged_contract") return ir::RaggedContract{};
    if (name == "scaled_contract") return ir::ScaledContract{};
    if (const auto op = ir::find_map_op(name)) return ir::Map{*op};
    throw Error(fmt::format("unknown operation {}", ir::quote(name)));
  }

  std::vector<Value> read_operands(LineReader& line) const {
    std::vector<Value> operands;
    do {
      operands.push_back(read_value(line));
    } while (line.accept(','));
    return operands;
  }

  Value read_value(LineReader& line) const {
    if (!line.accept('%')) line.fail_expecting("a value such as %0");
    const std::string_view label = line.word("a label after '%'");
    const auto found = values_.find(label);
    if (found == values_.end()) throw Error(fmt::format("no earlier line defines %{}", label));
    return found->second;
  }

  Graph graph_;
  std::unordered_map<std::string_view, Value> values_;  // the labels point into the text
  std::string source_;
  std::optional<std::string> code_;  // of the custom node that must come next
  std::unique_ptr<Parser> body_;     // of the loop that must come next
  int depth_ = 0;
  bool begun_ = false;
  bool ended_ = false;
};

}  // namespace

Graph Graph::parse(std::string_view text) {
  if (text.size() > kMaxGraphBytes) {
    throw Error(
        fmt::format("the graph has {} bytes, and the limit is {}", text.size(), kMaxGraphBytes));
  }
  text = arch::without_byte_order_mark(text);
  Parser parser;
  int64_t number = 0;
  try {
    do {
      ++number;
      const std::string_view line = text.substr(0, text.find('\n'));
      text.remove_prefix(std::min(line.size() + 1, text.size()));
      parser.read_line(LineReader(line));
    } while (!text.empty());
    return parser.finish();
  } catch (const Error& error) {
    throw Error(fmt::format("line {}: {}", number, error.what()));
  }
}

Graph Graph::load(const std::string& path) {
  const std::string text = arch::read_file(path, "graph file", kMaxGraphBytes);
  try {
    return parse(text);
  } catch (const Error& error) {
    throw Error(fmt::format("the graph file '{}', {}", path, error.what()));
  }
}

}  // namespace tilery
