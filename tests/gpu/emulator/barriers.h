// The barriers of blocks and warps, and how they merge the threads' vector clocks.
#pragma once

#include "grid.h"

namespace emulator {

// Returns once all live lanes of the mask have arrived, and the last has run `collective` for all
// of them. Unlike a barrier, it does not order their memory accesses.
void take_part(unsigned mask, Collective collective, void* part);
// Call it when a thread has ended.
void stop_waiting_for(Thread& thread);
std::string describe_deadlock(const Block& block);

}  // namespace emulator
