// Printing and asserting, which a trace, a loop or a branch does in order each time that it runs.
#pragma once

#include <functional>
#include <string>

#include "steppe/tensor.h"

namespace steppe {

// Throws IndexError with this message unless all of `holds` is true: at once, or from the run that
// gets here, which then changes no variable.
void assert_all(const Tensor& holds, const std::string& message);

// Gives the text and the computed values to the printer: at once, or as the run that gets here
// ends. A run that fails prints what led up to that.
void print(const std::string& text, const Tensors& values = {});

// It is called on the thread that asked for the run. The default writes a line to standard error.
using Printer = std::function<void(const std::string& text, const Tensors& values)>;
void set_printer(Printer printer);

}  // namespace steppe
