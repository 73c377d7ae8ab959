// A report's price, for Tilery's own front ends.
#pragma once

#include <string>

#include "tilery/report.hpp"

namespace tilery::cost {
struct Estimate;
}

namespace tilery::report {

/// The `samples_from` of a report whose price is also derived for each token.
constexpr const char* kOutputTokens = "output tokens";

/// Equal for settings that price alike, and empty for the usual ones.
std::string identity(const CostSettings& settings);
/// Whichever is not the usual ones. If both are unusual and they differ, there is no price.
CostSettings settings_of_sum(const CostSettings& a, const CostSettings& b);

/// Works the price out afresh. Throws `Error`, with the reason, if there is none.
cost::Estimate estimate_cost(const Report& report);
/// What bf16 would change. Empty unless the model computes in float32.
std::string bf16_advice(const Report& report);
/// Throws as `estimate_cost` does.
void check_priced(const Report& report);
/// `Report::to_json`, with the lines of `Report::explain_cost` under "derivation".
std::string explained_json(const Report& report);
/// The part of the printed report that is about cost. Empty if no price was wanted.
std::string cost_text(const Report& report);

}  // namespace tilery::report
