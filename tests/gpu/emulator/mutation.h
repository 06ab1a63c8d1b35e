// Mutation testing of a kernel's waits. A wait is a statement on a line of its own, named by a
// comment that begins with "until".
//
// EMULATED_WITHOUT leaves out the wait of that name. With EMULATED_MUTATIONS, each launch is also
// tried without each of its waits in turn, and then undone. If leaving out a wait causes a fault,
// its name is appended to the file that the variable names.
#pragma once

#include <cstddef>
#include <string>

#include "grid.h"

namespace emulator {

// Use it in place of `run`.
std::string run_and_mutate(const Launch& launch);
// Call it just before a kernel writes there.
void keep_for_undoing(const void* at, std::size_t bytes);

}  // namespace emulator
