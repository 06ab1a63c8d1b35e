// What the trace cache needs from the interpreter: seeing what Python code does while it is traced,
// and checking later that what it read is unchanged.
#pragma once

#include <nanobind/nanobind.h>

namespace steppe::python {

void bind_trace_watch(nanobind::module_& m);
void bind_trace_shortcuts(nanobind::module_& m);
void bind_trace_guards(nanobind::module_& m);

// These report to this thread's `Watch`, if it has one.
void note_tensor_use(nanobind::handle tensor);
void note_variable_use();
// What Python code is to see of an axis's length, or of a size.
nanobind::object shown_length(std::int64_t length);
// Code has asked for the value of a traced tensor, or for its text.
void note_refusal();

}  // namespace steppe::python
