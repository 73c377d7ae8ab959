// Keys for remembering what was worked out.
#pragma once

#include <ranges>
#include <string>
#include <type_traits>

namespace tilery::compiler {

/// The bytes of numbers, and of lists of them with their lengths.
class Key {
 public:
  template <class... Parts>
  void add(const Parts&... parts) {
    (add_part(parts), ...);
  }
  void clear() { bytes_.clear(); }

  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  template <class Part>
  void add_part(const Part& part) {
    if constexpr (std::ranges::contiguous_range<Part>) {
      add_part(std::size(part));
      append(std::data(part), std::size(part));
    } else {
      append(&part, 1);
    }
  }

  template <class Number>
  void append(const Number* first, size_t count) {
    static_assert(std::has_unique_object_representations_v<Number> ||
                  std::is_same_v<Number, double>);
    if (count > 0) bytes_.append(reinterpret_cast<const char*>(first), count * sizeof(Number));
  }

  std::string bytes_;
};

}  // namespace tilery::compiler
