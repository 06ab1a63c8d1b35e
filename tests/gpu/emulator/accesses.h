// Checks each access of a kernel: that it lies in a buffer, is aligned, and races with no other.
//
// Two accesses race if one writes and nothing orders them, whichever happened to come first. They
// are ordered by a barrier of their block or warp, or by a release that the later thread has
// acquired, as in PTX's memory model. Writing the value that is there already is let pass.
#pragma once

#include <cstddef>
#include <cstdint>

namespace emulator {

// `code` is the address to which the kernel's call returns.
void check_read(const void* at, std::size_t bytes, std::size_t alignment, const void* code);
// Once a thread has made the writes that it announced.
void check_repeated_writes();
// After a barrier: a copy that the thread has not awaited may land on either side of it.
void note_copies_in_flight();
// Between launches.
void forget_releases();

}  // namespace emulator
