#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tilery/arch/chip_spec.hpp"

namespace tilery::arch {

/// One channel of each standard that `dram.kind` can name; `channels` and `capacity` are 0.
const std::vector<ChipSpec::Dram>& dram_kinds();
std::vector<std::string> dram_kind_names();

/// Whether `dram.kind` gives this chip key its value.
bool is_set_by_dram_kind(std::string_view key);

}  // namespace tilery::arch
