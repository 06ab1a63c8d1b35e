// What the stand-in for NVRTC hands to that for libcuda: this heading, and then the source.
#pragma once

#include <string_view>

namespace emulator {

inline constexpr std::string_view kImageHeading = "Source for the emulator\n";

}  // namespace emulator
