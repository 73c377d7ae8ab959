#pragma once

#include <source_location>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

namespace tilery {

/// The value of an optional that an invariant keeps full. An empty one is a fault of Tilery's,
/// and throws `std::logic_error` with the place, so that the user's process lives on.
template <typename Optional>
decltype(auto) present(Optional&& optional,
                       std::source_location place = std::source_location::current()) {
  if (!optional.has_value()) {
    throw std::logic_error("internal error: a value is missing at " +
                           std::string(place.file_name()) + ":" + std::to_string(place.line()));
  }
  if constexpr (std::is_lvalue_reference_v<Optional>) {
    return *optional;
  } else {
    return std::remove_cvref_t<decltype(*optional)>(*std::forward<Optional>(optional));
  }
}

}  // namespace tilery
