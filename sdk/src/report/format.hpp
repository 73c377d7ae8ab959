// Numbers and lines for people.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace tilery::report {

inline constexpr size_t kColumns = 100;

/// Three figures and an SI prefix, such as "5.21 ms".
std::string si(double value, std::string_view unit);
/// Such as "5,210,000".
std::string grouped(int64_t value);
/// Such as "1 launch" or "3 launches".
std::string counted(int64_t count, std::string_view one, std::string_view many);
/// `width` cells, filled in proportion to `share`.
std::string bar(double share, size_t width);

/// `text` on one line of at most `width` bytes, losing its middle if it must.
std::string shortened(std::string_view text, size_t width);
/// `lead` and then `text`, in whole lines of at most `kColumns`, each starting under the first.
std::string wrapped(std::string_view lead, std::string_view text);

}  // namespace tilery::report
