// Finds out whether each wait in a kernel is needed. A wait is a statement on a line of its own,
// named by a comment that begins with "until".
//
// EMULATED_WITHOUT leaves out the wait of that name. With EMULATED_MUTATIONS, a launch is also
// tried without each of its waits in turn, and undone. The name of each whose absence is a fault is
// added to that file.
#pragma once

#include <cstddef>
#include <string>

#include "grid.h"

namespace emulator {

// In place of `run`.
std::string run_and_mutate(const Launch& launch);
// Just before a kernel writes there.
void keep_for_undoing(const void* at, std::size_t bytes);

}  // namespace emulator
