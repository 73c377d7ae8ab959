// Internal. Quantities with their units written out, such as "1.5 GHz".
#pragma once

#include <string>
#include <string_view>

namespace tilery::arch {

enum class Unit { count, bytes, bytes_per_cycle, bytes_per_second, hertz, seconds, cycles, metres };

/// Whether quantities of this unit are whole numbers.
bool is_whole(Unit unit);

/// Such as "B/s". Empty for a count.
std::string base_unit(Unit unit);

/// The value in the base unit. Only a count, and 0, may leave the unit out. Letter case is free
/// except where it could mean bits ("Gb"). Throws `Error`, listing the units that would do.
double parse_quantity(std::string_view text, Unit unit);

/// Text that parses back to exactly `value`, in the unit a person would choose.
std::string format_quantity(double value, Unit unit);

}  // namespace tilery::arch
