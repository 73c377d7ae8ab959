#include "choice/forms.hpp"

namespace tilery::compiler {

std::vector<Form> forms_of(const Kernel& kernel, std::vector<Buffer>& /*buffers*/,
                           const arch::ChipSpec& /*chip*/) {
  return {{"", {kernel}}};
}

}  // namespace tilery::compiler
