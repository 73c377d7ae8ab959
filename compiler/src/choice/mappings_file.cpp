// The text form of docs/tuning.md.
#include "choice/mappings_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <set>
#include <sstream>

#include "graph/queries.hpp"
#include "graph/spelling.hpp"
#include "tilery/arch/cache.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/text.hpp"

namespace tilery::compiler {
namespace {

std::string heading() { return fmt::format("tilery mappings {}\n", MappingsFile::kFormatVersion); }

/// Without its comment, and with one space between words.
std::string tidied(const std::string& line) {
  std::istringstream words(line.substr(0, line.find('#')));
  std::string text;
  for (std::string word; words >> word;) text += (text.empty() ? "" : " ") + word;
  return text;
}

std::optional<size_t> whole_number(std::string_view text) {
  size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

class Parser {
 public:
  MappingsFile parse(std::string_view text, const std::string& path) {
    std::istringstream lines{std::string(text)};
    bool has_begun = false;
    int number = 0;
    for (std::string line; std::getline(lines, line);) {
      place_ = fmt::format("{}:{}", path, ++number);
      line = tidied(line);
      if (line.empty()) continue;
      has_begun ? read(line) : read_heading(line);
      has_begun = true;
    }
    if (!has_begun) throw Error(fmt::format("{}: the mappings file is empty", path));
    return std::move(file_);
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const {
    throw Error(fmt::format("{}: {}", place_, cause));
  }

  void read_heading(std::string_view line) const {
    constexpr std::string_view kStart = "tilery mappings ";
    const auto version =
        line.starts_with(kStart) ? whole_number(line.substr(kStart.size())) : std::nullopt;
    if (!version) fail("this is not a mappings file, which begins with 'tilery mappings 1'");
    if (*version != MappingsFile::kFormatVersion) {
      fail(fmt::format("the mappings have format version {}, and this Tilery reads version {}",
                       *version, MappingsFile::kFormatVersion));
    }
  }

  void read(const std::string& line) {
    // Errors quote the line, and Python takes only valid text.
    if (std::ranges::any_of(line, [](char letter) { return letter < ' ' || letter > '~'; })) {
      fail("only a comment may hold anything but ASCII");
    }
    const std::string word = line.substr(0, line.find(' '));
    const Pin::Line rest{line.substr(std::min(word.size() + 1, line.size())), place_};
    if (word == "graph") return begin_graph(rest);
    if (word == "kernel") return begin_kernel(rest);
    if (word != "form" && word != "map") {
      fail(fmt::format("a line begins with graph, kernel, form or map, not '{:.40}'", word));
    }
    if (pin_ == nullptr) fail(fmt::format("'{}' must follow a 'kernel' line", word));
    if (word == "map") return pin_->maps.push_back(rest);
    if (!pin_->variant.text.empty()) fail("the kernel already has a form");
    pin_->variant = rest;
  }

  void begin_graph(const Pin::Line& id) {
    if (id.text.empty()) fail("'graph' needs the identifier that it was saved with");
    const auto [entry, is_new] = file_.graphs.try_emplace(id.text, MappingsFile::Section{place_});
    if (!is_new) fail(fmt::format("graph {} is also at {}", id.text, entry->second.place));
    section_ = &entry->second;
    pin_ = nullptr;
  }

  void begin_kernel(const Pin::Line& name) {
    if (section_ == nullptr) fail("'kernel' must follow a 'graph' line");
    const auto number = whole_number(std::string_view(name.text).substr(name.text.rfind('_') + 1));
    if (!number) fail(fmt::format("'{}' is not a kernel's name, such as contract_3", name.text));
    const auto [entry, is_new] = section_->pins.try_emplace(*number, Pin{name, {"", place_}});
    if (!is_new) fail(fmt::format("kernel {} is also at {}", *number, entry->second.kernel.place));
    pin_ = &entry->second;
  }

  MappingsFile file_;
  MappingsFile::Section* section_ = nullptr;
  Pin* pin_ = nullptr;
  std::string place_;
};

}  // namespace

MappingsFile MappingsFile::parse(std::string_view text, const std::string& path) {
  return Parser().parse(arch::without_byte_order_mark(text), path);
}

std::string MappingsFile::join(const std::vector<std::string>& texts) {
  std::string joined = heading();
  std::set<std::string> seen;
  for (const std::string& text : texts) {
    const std::string section = text.substr(heading().size());
    if (seen.insert(section.substr(0, section.find('\n', 1))).second) joined += section;
  }
  return joined;
}

std::string graph_id(const Graph& graph) {
  // Unused nodes are left out: PyTorch makes other ones for a model on its meta device.
  const auto& nodes = graph.nodes();
  const std::vector<bool> is_used = used_nodes(graph);

  arch::Digest digest;
  std::vector<int32_t> numbers(nodes.size());
  int32_t count = 0;
  ir::Node node;  // one for them all, which keeps its memory
  for (size_t i = 0; i < nodes.size(); ++i) {
    node = nodes[i];
    auto* input = std::get_if<ir::Input>(&node.primitive);
    if (input == nullptr && !is_used[i]) continue;
    if (input != nullptr) input->name.clear();
    for (Value& operand : node.operands) operand.id = numbers[operand.id];
    numbers[i] = count++;
    digest.add(ir::spell_node(node));
    if (const auto* loop = std::get_if<ir::Loop>(&node.primitive))
      digest.add(graph_id(*loop->body));
  }
  for (const Graph::Output& output : graph.outputs()) {
    digest.add(std::to_string(numbers[output.value.id]));
  }
  for (const auto& [input, value] : graph.updates()) {
    digest.add(fmt::format("{} {}", input, numbers[value.id]));
  }
  return digest.hex().substr(0, 16);
}

std::string write_mappings(const std::string& id, const std::vector<Executable::Kernel>& kernels,
                           const std::vector<CandidateText>& chosen) {
  std::string text = fmt::format("{}\ngraph {}\n", heading(), id);
  auto kernel = kernels.begin();
  for (const CandidateText& choice : chosen) {
    text += fmt::format("\nkernel {}  # {}{}\n", kernel->name,
                        kernel->source.empty() ? "" : ir::quote(kernel->source) + ": ",
                        kernel->mapping);
    if (!choice.variant.empty()) text += fmt::format("  form {}\n", choice.variant);
    for (const std::string& map : choice.maps) text += fmt::format("  map {}\n", map);
    ++kernel;
  }
  return text;
}

}  // namespace tilery::compiler
