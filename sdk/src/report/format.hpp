// Quantities and lines for people, in C++ and in Python.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace tilery::report {

inline constexpr size_t kColumns = 100;

/// To three figures, or to the unit: "0.25", "12,345".
std::string number(double value);
/// Always three figures, with no exponent where that can be helped: "0.250", "12,300".
std::string rounded(double value);
/// For a price that rests on assumptions, so `rounded`.
std::string dollars(double value);

/// The multiple of `unit` that suits `value`, and its name: 0.002 s gives 0.001 and "ms".
std::pair<double, std::string> scale(double value, std::string_view unit);
/// `value`, which is in `unit`, with an SI prefix if the unit takes one: "5.21 ms".
std::string si(double value, std::string_view unit);
/// The same, but also for "USD", "USD/h" and rates such as "1/s".
std::string amount(double value, std::string_view unit);
/// For memory that something takes: "1.25 GiB".
std::string binary_size(int64_t bytes);
/// As a chip file has it, so that two values that differ never read the same.
std::string exact(double value, std::string_view unit);

/// Such as "5,210,000".
std::string grouped(int64_t value);
/// Such as "1 launch" or "3 launches".
std::string counted(int64_t count, std::string_view one, std::string_view many);
/// `width` cells, filled in proportion to `share`.
std::string bar(double share, size_t width);

/// A kernel's source. A numbered child of the model would not read as a name alone.
std::string module_label(const std::string& source);
/// `text` on one line of at most `width` bytes, losing its middle if it must.
std::string shortened(std::string_view text, size_t width);
/// `lead` and then `text`, in whole lines of at most `kColumns`, each starting under the first.
std::string wrapped(std::string_view lead, std::string_view text);

}  // namespace tilery::report
