// Checks each memory access of a kernel: that it lies in a buffer, is aligned, and races with no
// other.
//
// Two accesses race if one is a write and nothing orders them, whichever happened to come first. As
// in PTX's memory model, they are ordered by a barrier of their block or warp, or by a release that
// the later thread has acquired. Writing the value that is already there is allowed.
#pragma once

#include <cstddef>
#include <cstdint>

namespace emulator {

// `code` is the return address of the kernel's call.
void check_read(const void* at, std::size_t bytes, std::size_t alignment, const void* code);
// Call it after a thread has carried out the writes that its hooks announced.
void check_repeated_writes();
// Call it after a barrier. An asynchronous copy that the thread has not awaited may land on either
// side of the barrier.
void note_copies_in_flight();
// Call it between launches.
void forget_releases();

}  // namespace emulator
