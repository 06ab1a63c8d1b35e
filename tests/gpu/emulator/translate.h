// Rewrites the few parts of a module's CUDA C++ that macros cannot turn into host code.
#pragma once

#include <string>

namespace emulator {

// Every line keeps its number. A function or macro that contains PTX is dropped in favour of its
// twin in device/twins.h. Each kernel is exported at its `#undef THREADS`. Each wait gets the
// switch that mutation.h describes.
std::string translate(const std::string& source);

}  // namespace emulator
