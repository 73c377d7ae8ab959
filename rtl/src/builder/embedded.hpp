// The folders rtl/sv and rtl/shim, which Embed.cmake compiles into the library.
#pragma once

#include <span>

namespace tilery::rtl {

struct EmbeddedFile {
  const char* path;  ///< below rtl/
  const char* text;
};

std::span<const EmbeddedFile> embedded_files();

}  // namespace tilery::rtl
