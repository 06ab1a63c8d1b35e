// Measures coalescing and bank conflicts for each line of a kernel: the 32-byte sectors that a
// warp's access to global memory touches, and the passes that an access to shared memory takes. If
// EMULATED_TRAFFIC names a file, the counts are appended to it when the process ends.
#pragma once

#include <cstddef>
#include <cstdint>

namespace emulator {

bool is_traffic_wanted();
void note_traffic(const void* at, std::size_t bytes, bool is_shared, std::uint32_t code);
// Call it after a warp's turn. The n-th accesses of all lanes by one instruction count as one
// request.
void count_traffic();

}  // namespace emulator
