// Where the threads of a block or a warp wait for each other, and what they know afterwards.
#pragma once

#include "grid.h"

namespace emulator {

// Returns once all live lanes of the mask have come, and the last has done the operation for all.
// It does not order their accesses to memory: only a barrier does.
void take_part(unsigned mask, Collective collective, void* part);
// For a thread that has ended.
void stop_waiting_for(Thread& thread);
std::string describe_deadlock(const Block& block);

}  // namespace emulator
