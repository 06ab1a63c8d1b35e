// The image that the stand-in for NVRTC passes to the stand-in for libcuda is this heading,
// followed by the source.
#pragma once

#include <string_view>

namespace emulator {

inline constexpr std::string_view kImageHeading = "Source for the emulator\n";

}  // namespace emulator
