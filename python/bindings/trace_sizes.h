// What Python needs to find a function's traces for new sizes.
#pragma once

#include <nanobind/nanobind.h>

namespace steppe::python {

void bind_trace_sizes(nanobind::module_& m);

// Whether the object stands in for a length, and counts as an int.
bool is_length_stand_in(nanobind::handle object);
// A stand-in's int, for an op, without telling it. Any other object stays as it is.
nanobind::object bare_length(nanobind::handle object);

}  // namespace steppe::python
