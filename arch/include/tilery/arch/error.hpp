#pragma once

#include <stdexcept>

namespace tilery {

/// Every failure Tilery reports. The message names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Long work was stopped because its progress callback asked for it.
class Cancelled : public Error {
 public:
  Cancelled() : Error("cancelled") {}
};

}  // namespace tilery
