#include "tilery/tilery.hpp"

namespace tilery {

std::string_view version() { return TILERY_VERSION; }

}  // namespace tilery
