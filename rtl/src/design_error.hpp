#pragma once

#include "tilery/arch/error.hpp"

namespace tilery::rtl {

/// The hardware did what no program can make a correct core do. The catcher adds where and when.
class DesignError : public Error {
 public:
  using Error::Error;
};

}  // namespace tilery::rtl
