#include "cpu/step.h"

#include <algorithm>

#include "graph/state_lock.h"

namespace steppe::cpu {

void Frame::fork(int part) const {
  Slot* const slots = of_part(part).slots_;
  std::copy_n(slots_, run_.slot_count, slots);
  slots[kLocalSlot].address += part * run_.area_bytes;
}

bool Frame::keep_going() const {
  graph::check_interrupt();
  return !run_.abandoned.load(std::memory_order_relaxed);
}

}  // namespace steppe::cpu
