// The hooks that GCC's -fsanitize=undefined calls. A GPU's compiler may assume that none of these
// events happens, so a kernel that works here despite one could still be wrong there.
#include "grid.h"

namespace emulator {

// NOLINTBEGIN(bugprone-reserved-identifier)
#define HOOK(name, what)                                                             \
  extern "C" void __ubsan_handle_##name##_abort() {                                  \
    const auto code = reinterpret_cast<std::uintptr_t>(__builtin_return_address(0)); \
    fault(name_of(running.thread->id) + " " what " at " + describe_code(code));      \
  }
HOOK(out_of_bounds, "overruns an array of its own")
HOOK(shift_out_of_bounds, "shifts too far")
HOOK(divrem_overflow, "divides an integer by 0, or the least by -1")
HOOK(add_overflow, "overflows a signed integer")
HOOK(sub_overflow, "overflows a signed integer")
HOOK(mul_overflow, "overflows a signed integer")
HOOK(negate_overflow, "overflows a signed integer")
// NOLINTEND(bugprone-reserved-identifier)

}  // namespace emulator
