#pragma once

#include <gmock/gmock.h>

#include "tilery/arch/error.hpp"

namespace tilery::test {

/// Matches a callable that throws `Kind` with every one of `parts` in its message.
template <class Kind = Error, class... Parts>
auto fails_with(const Parts&... parts) {
  return testing::ThrowsMessage<Kind>(testing::AllOf(testing::_, testing::HasSubstr(parts)...));
}

}  // namespace tilery::test

#define EXPECT_FAILS(statement, ...) \
  EXPECT_THAT([&] { (void)(statement); }, ::tilery::test::fails_with(__VA_ARGS__))
