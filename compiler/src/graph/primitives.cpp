#include "tilery/compiler/primitives.hpp"

#include <fmt/core.h>

#include <array>

#include "tilery/arch/error.hpp"

namespace tilery {
namespace {

constexpr std::array kMapNames = {
#define X(name, ...) std::string_view(#name),
    TILERY_MAP_OPS(X)
#undef X
};
constexpr std::array kReduceNames = {"sum", "max", "min"};
constexpr std::array kScatterNames = {"set", "add"};

template <typename Op, typename Names>
std::string_view name_of(Op op, const Names& names, std::string_view kind) {
  const auto code = static_cast<size_t>(op);
  if (code >= names.size()) throw Error(fmt::format("{} is not the code of a {}", code, kind));
  return names[code];
}

template <typename Op, typename Names>
std::optional<Op> find_named(std::string_view name, const Names& names) {
  for (size_t code = 0; code < names.size(); ++code) {
    if (name == names[code]) return static_cast<Op>(code);
  }
  return std::nullopt;
}

}  // namespace

std::string_view to_string(MapOp op) { return name_of(op, kMapNames, "MapOp"); }
std::string_view to_string(ReduceOp op) { return name_of(op, kReduceNames, "ReduceOp"); }
std::string_view to_string(ScatterOp op) { return name_of(op, kScatterNames, "ScatterOp"); }

std::optional<MapOp> ir::find_map_op(std::string_view name) {
  return find_named<MapOp>(name, kMapNames);
}
std::optional<ReduceOp> ir::find_reduce_op(std::string_view name) {
  return find_named<ReduceOp>(name, kReduceNames);
}
std::optional<ScatterOp> ir::find_scatter_op(std::string_view name) {
  return find_named<ScatterOp>(name, kScatterNames);
}

}  // namespace tilery
