#pragma once

#include "rtl/trial.hpp"

namespace tilery::testing {

/// A valid program for every core, with every kind of instruction in nested loops. The engines
/// overlap, and the cores pass memory to each other.
Trial random_program(const arch::ChipSpec& chip, uint32_t seed);

/// One instruction that was valid until its operands or its bits were changed. Most fault. There is
/// only one, so that timing cannot decide which fault comes first.
Trial mutated_program(const arch::ChipSpec& chip, uint32_t seed);

}  // namespace tilery::testing
