// How the parts of a graph are written, in its text form and in errors alike.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tilery/compiler/primitives.hpp"

namespace tilery::ir {

/// Of a view's indices, one for each axis that a tensor may have.
inline constexpr std::array<std::string_view, 12> kVariables = {
    "i0", "i1", "i2", "i3", "i4", "i5", "i6", "i7", "i8", "i9", "i10", "i11"};

/// In double quotes, and printable ASCII whatever the bytes of `text`.
std::string quote(std::string_view text);
/// Such as "[2, 3]".
std::string spell_list(const std::vector<int64_t>& numbers);
/// Such as "2*i0 + i2 - 1".
std::string spell_index(const AffineIndex& index);
/// Such as "mk,kn->mn".
std::string spell_equation(const Contract& contract);
/// Splits an equation into its three parts, without checking them. Throws `Error`.
Contract parse_equation(std::string_view equation);
/// The word that names it in the text form: "view", "weight", "add".
std::string_view operation_name(const Primitive& primitive);
/// Such as "add %1, %2 : fp32[4]".
std::string spell_node(const Node& node);

}  // namespace tilery::ir
