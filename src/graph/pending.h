// What each thread has recorded and not yet computed.
//
// A *cut* compiles and runs pending nodes as one program (see runtime/cut.cpp). A *held* value is a
// pending node to which the user still has a Tensor. The *backstop* forces a cut when too many
// nodes or arrays are pending, so that a loop that reads nothing cannot grow without bound.
#pragma once

#include <cstdint>
#include <memory>

#include "steppe/tensor.h"

namespace steppe::graph {

struct VariableState;

// Shows a new node to the tapes, and notes it as pending. This is where the backstop may cut.
void announce(const Tensor& node);
// Notes a read. If another thread has changed the variable since the last read, pending nodes may
// keep the old value alive, so its bytes count towards the backstop.
void note_read(const VariableState& variable);

// Whether this thread has pending assignments or values.
bool has_pending();
// The total bytes of all values that have been recorded since the last cut.
double pending_bytes();
// Whether that many more nodes can be recorded without setting off the backstop.
bool has_room_for(std::int64_t nodes);

// Starts a cut: forgets all that is pending, and returns the held values, oldest first. The caller
// holds the StateLock.
Tensors take_held();
// Notes a held value as pending again, if the cut did not compute it.
void keep_pending(const Tensor& node);

// A tape holds this token until it has given a gradient. Meanwhile cuts try to leave held values
// pending, because the gradient's program would compute them a second time.
std::shared_ptr<void> expect_gradient();
bool is_gradient_expected();

// A cut of `wanted`, the assignments and, unless a gradient is expected, all held values. The
// runtime defines it.
void flush(const Tensors& wanted = {});
// The cut that an outermost tape makes when it opens. If nothing was assigned since the last cut,
// this may be the middle of a step, so held values may stay pending through a few such cuts. The
// runtime defines it.
void begin_step();

}  // namespace steppe::graph
