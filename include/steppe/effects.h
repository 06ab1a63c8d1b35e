// Printing and asserting, which a trace, a loop or a branch does in order each time that it runs.
#pragma once

#include <functional>
#include <string>

#include "steppe/tensor.h"

namespace steppe {

// Throws IndexError with this message unless all of `holds` is true: at once outside a trace, and
// inside one from the run that reaches the assertion, which then changes no variable.
void assert_all(const Tensor& holds, const std::string& message);

// Passes the text and the computed values to the printer: at once outside a trace, and inside one
// at the end of each run that reaches the print. A run that fails still prints what came before the
// failure.
void print(const std::string& text, const Tensors& values = {});

// The printer is called on the thread that asked for the run. The default writes a line to standard
// error.
using Printer = std::function<void(const std::string& text, const Tensors& values)>;
void set_printer(Printer printer);

}  // namespace steppe
