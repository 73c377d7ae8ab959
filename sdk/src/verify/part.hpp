#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tilery/compiler/executable.hpp"
#include "tilery/driver/errors.hpp"

namespace tilery::verify {

/// One of an executable's programs, or some of its kernels, as code that can be launched.
struct Part {
  Executable::Code code;  ///< its kernels are named as by `kernel_names`
  bool is_setup = false;
  std::vector<int64_t> origin;  ///< for each core, where its code lay in the whole program
  /// If layers were unrolled: for each kernel and core, by how many words that moved its code.
  std::vector<std::vector<int64_t>> moved;

  /// The set-up program and the main one, without either that is empty.
  static std::vector<Part> of(const Executable& executable);
  /// Kernels `first` up to `last` of a whole program.
  [[nodiscard]] Part cut(size_t first, size_t last) const;

  /// The place in the whole program.
  [[nodiscard]] arch::Site in_whole(arch::Site site) const;
  /// `fault` with its kernels and instructions named, and its sites in the whole program. It came
  /// while kernel number `running` was under way.
  [[nodiscard]] Fault explain(const Fault& fault, int64_t running) const;
};

struct KernelPlace {
  size_t part;
  size_t kernel;
};

/// Throws `Error`, with the nearest names, if there is none such, or if it is in a loop.
KernelPlace find_kernel(const std::vector<Part>& parts, std::string_view name);

}  // namespace tilery::verify
