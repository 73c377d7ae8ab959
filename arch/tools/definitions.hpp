// The definitions in arch/, for the manual.
#pragma once

#include <map>
#include <string>

namespace tilery::arch {

/// The manual's tables, by name.
std::map<std::string, std::string> markdown_tables();

/// `document` with the text between each `<!-- table: NAME -->` and `<!-- end -->` written afresh.
std::string refresh_tables(const std::string& document);

}  // namespace tilery::arch
