// Counting allocations, by a replacement of operator new.
#pragma once

#include <cstdint>

namespace steppe::testing {

// On all threads, since the program began.
std::int64_t allocation_count();

}  // namespace steppe::testing
