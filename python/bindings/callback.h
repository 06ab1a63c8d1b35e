// Python functions that the engine calls.
#pragma once

#include "convert.h"

namespace steppe::python {

// A list in which None stands for an empty Tensor.
Tensors load_optional_tensors(nb::handle list);

// `function` maps a list of tensors to a list of tensors or None. The result may be called and
// destroyed on any thread, with or without the GIL, and destroyed after the interpreter has gone.
TensorFunction keep_function(nb::object function);

}  // namespace steppe::python
