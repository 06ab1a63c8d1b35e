// The host's compiler accepts some things that NVRTC does not, so the real NVRTC checks each
// module's syntax too.
#pragma once

#include <string>

namespace emulator {

// Throws std::runtime_error with NVRTC's message.
void check_syntax(const std::string& source);

}  // namespace emulator
