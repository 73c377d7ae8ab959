#pragma once

#include <string>

namespace tilery::rtl {

/// What building a model needs of this machine, as absolute paths.
struct Tools {
  std::string verilator;
  std::string make;
  std::string compiler;
  std::string ccache;  ///< empty if there is none
  std::string systemc_headers;
  std::string systemc_library;  ///< the one that this process runs, which a model must share
  std::string versions;         ///< changes if what these would build could
};

/// Throws one `Error` that names all that is missing, and the packages that hold it.
Tools find_tools(bool for_waves);

}  // namespace tilery::rtl
