#pragma once

#include <string>
#include <string_view>

namespace tilery::arch {

/// The whole of a regular file. Throws `Error`, with `what` ("chip file") and the system's reason.
std::string read_file(const std::string& path, std::string_view what);

/// Writes beside `path` and renames, so that a failure leaves the old file whole.
void write_file(const std::string& path, std::string_view bytes, std::string_view what);

}  // namespace tilery::arch
