// What Python needs to find a function's traces for new sizes.
#pragma once

#include <nanobind/nanobind.h>

namespace steppe::python {

void bind_trace_sizes(nanobind::module_& m);

// Whether the object stands in for a length, and counts as an int.
bool is_length_stand_in(nanobind::handle object);
// The int inside a stand-in, without logging the read. Any other object is returned as it is.
nanobind::object bare_length(nanobind::handle object);

}  // namespace steppe::python
