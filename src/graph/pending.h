// What each thread has recorded and not yet computed.
#pragma once

#include <cstdint>
#include <memory>

#include "steppe/tensor.h"

namespace steppe::graph {

struct VariableState;

// Shows a new node to the tapes, and notes it as pending. As a backstop, flushes if too much is.
void announce(const Tensor& node);
// If another thread has changed the variable, the value read before counts towards the backstop.
void note_read(const VariableState& variable);

// Whether this thread has assignments or values that wait.
bool has_pending();
// The sizes of all values that the ops since the last cut give, added up.
double pending_bytes();
// Whether so many more nodes would leave the backstop out of it.
bool has_room_for(std::int64_t nodes);

// For a cut: forgets all that is pending, and gives those nodes that a user still holds, oldest
// first. It needs the StateLock.
Tensors take_held();
// Notes one of them as pending again.
void keep_pending(const Tensor& node);

// A tape holds this token until it has given a gradient. Meanwhile cuts try to leave its values
// pending, as the gradient would compute them again.
std::shared_ptr<void> expect_gradient();
bool is_gradient_expected();

// Evaluates `wanted`, the assignments and the values that this thread still holds. The runtime
// defines it.
void flush(const Tensors& wanted = {});
// The same for an outermost tape that opens. If nothing was assigned since the last cut, that may
// be the middle of a step, so held values can wait a few times. The runtime defines it.
void begin_step();

}  // namespace steppe::graph
