// Rewrites the little of a module's CUDA C++ that macros cannot turn into the host's.
#pragma once

#include <string>

namespace emulator {

// Every line keeps its number. A function or a macro that holds PTX is dropped, in favour of its
// twin in device/twins.h. Each kernel is exported where its THREADS is undefined. Each wait gets
// the switch that mutation.h describes.
std::string translate(const std::string& source);

}  // namespace emulator
