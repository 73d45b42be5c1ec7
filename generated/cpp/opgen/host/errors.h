// Turns whatever a call threw into a message that any host can pass on.
#pragma once

#include <string>

namespace opgen {

// What the exception being handled says, after the op's name, as valid UTF-8 with no NUL.
std::string current_error(const char* subject);

}  // namespace opgen
