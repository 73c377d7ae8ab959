#include "partition/sharers.hpp"

#include <algorithm>

#include "graph/queries.hpp"
#include "price/price.hpp"
#include "tilery/arch/text.hpp"

namespace tilery::compiler {
namespace {

std::string without_digits(std::string source) {
  std::erase_if(source, arch::is_digit);
  return source;
}

bool has_batch_letter(const ir::Contract& equation) {
  return std::ranges::any_of(equation.result, [&](char letter) {
    return equation.lhs.find(letter) != std::string::npos &&
           equation.rhs.find(letter) != std::string::npos;
  });
}

}  // namespace

Sharers::Sharers(const Graph& stage, const Graph& local) { add(stage, local, 1, false); }

// Sharding makes one product of each, and one loop, and keeps their order.
void Sharers::add(const Graph& stage, const Graph& local, double stages, bool is_looped) {
  const std::vector<bool> is_used = used_nodes(stage);
  const auto is_heavy = [](const ir::Node& node) { return is_product(node) || is<ir::Loop>(node); };
  auto next = local.nodes().begin();
  double here = stages;  // what lies between a pipeline's `receive` and `send` is every stage's
  for (size_t id = 0; id < is_used.size(); ++id) {
    const ir::Node& node = stage.nodes()[id];
    if (const auto* collective = std::get_if<ir::Collective>(&node.primitive)) {
      if (collective->kind == ir::Collective::receive) here = real(collective->chips);
      if (collective->kind == ir::Collective::send) here = stages;
    }
    if (!is_used[id] || !is_heavy(node)) continue;
    next = std::find_if(next, local.nodes().end(), is_heavy);
    if (next == local.nodes().end()) return;
    const ir::Node& own = *next++;
    const auto* loop = std::get_if<ir::Loop>(&node.primitive);
    const auto* own_loop = std::get_if<ir::Loop>(&own.primitive);
    const auto* ragged = std::get_if<ir::RaggedContract>(&own.primitive);
    if (loop != nullptr && own_loop != nullptr) {
      add(*loop->body, *own_loop->body, here, true);
    } else if (multiply_adds(local, own) > 0) {
      shares_.push_back({without_digits(node.source), is_looped,
                         has_batch_letter(*equation_of(own)),
                         2 * multiply_adds(local, own) / (ragged != nullptr ? ragged->parts : 1),
                         2 * here * real(multiply_adds(stage, node))});
    }
  }
}

// A kernel no longer knows its nodes, so it takes the ratio of the products that are most like it.
double Sharers::of(const Kernel& kernel, bool is_looped) const {
  const std::string module = without_digits(kernel.source);
  const auto likeness = [&](const Share& share) {
    return std::tuple(share.is_looped == is_looped, share.own == kernel.flops,
                      share.module == module, share.has_batch == (kernel.attention != nullptr));
  };
  if (shares_.empty()) return 1;
  const auto best = likeness(std::ranges::max(shares_, {}, likeness));
  double all = 0;
  double own = 0;
  for (const Share& share : shares_) {
    if (likeness(share) != best) continue;
    all += share.all;
    own += real(share.own);
  }
  return own > 0 ? all / own : 1;
}

}  // namespace tilery::compiler
