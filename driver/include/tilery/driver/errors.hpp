#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "tilery/arch/error.hpp"
#include "tilery/arch/registers.hpp"

namespace tilery {

/// The chip stopped on something a program or a command did. The message's first line gives the
/// cause, and a line follows for each site.
class Fault : public Error {
 public:
  Fault(const std::string& message, arch::FaultCode code, std::vector<arch::Site> sites,
        uint64_t value)
      : Error(message), code_(code), sites_(std::move(sites)), value_(value) {}

  [[nodiscard]] arch::FaultCode code() const { return code_; }
  /// The instruction at fault; for a race the earlier one follows it, and for a deadlock there is
  /// one for each waiting unit. Empty if no instruction is to blame.
  [[nodiscard]] const std::vector<arch::Site>& sites() const { return sites_; }
  /// The `fault_value` register: an address, an index or a limit, depending on the code.
  [[nodiscard]] uint64_t value() const { return value_; }

 private:
  arch::FaultCode code_;
  std::vector<arch::Site> sites_;
  uint64_t value_;
};

/// The device's DRAM has no room for an allocation.
class OutOfMemory : public Error {
 public:
  OutOfMemory(const std::string& message, int64_t needed, int64_t available)
      : Error(message), needed_(needed), available_(available) {}

  [[nodiscard]] int64_t needed() const { return needed_; }
  /// Free bytes in all, which may be in several pieces.
  [[nodiscard]] int64_t available() const { return available_; }

 private:
  int64_t needed_;
  int64_t available_;
};

}  // namespace tilery
