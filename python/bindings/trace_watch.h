// What the trace cache needs from the interpreter: seeing what Python code does while it is traced,
// and checking later that what it read is unchanged.
#pragma once

#include <nanobind/nanobind.h>

namespace steppe::python {

void bind_trace_watch(nanobind::module_& m);
void bind_trace_shortcuts(nanobind::module_& m);
void bind_trace_guards(nanobind::module_& m);

// These tell this thread's watch, if it has one.
void note_tensor_use(nanobind::handle tensor);
void note_variable_use();
// Code has asked for the value of a traced tensor, or for its text.
void note_refusal();

}  // namespace steppe::python
