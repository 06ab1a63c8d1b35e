// Counts how well each line of a kernel suits the card's memories: the 32-byte sectors that a
// warp's access to global memory touches, and the passes that one to shared memory's 32 banks
// takes. If EMULATED_TRAFFIC names a file, the counts are added to it when the process ends.
#pragma once

#include <cstddef>
#include <cstdint>

namespace emulator {

bool is_traffic_wanted();
void note_traffic(const void* at, std::size_t bytes, bool is_shared, std::uint32_t code);
// After a warp's turn, in which its lanes' n-th accesses by one instruction count as one request.
void count_traffic();

}  // namespace emulator
