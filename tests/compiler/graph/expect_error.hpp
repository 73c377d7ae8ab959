#pragma once

#include <gmock/gmock.h>

#include "tilery/arch/error.hpp"

/// Expects `statement` to throw `tilery::Error` with `text` in its message.
#define EXPECT_REJECTED(statement, text)             \
  EXPECT_THAT([&] { static_cast<void>(statement); }, \
              testing::ThrowsMessage<tilery::Error>(testing::HasSubstr(text)))
