// config::check_numerics: finding the op that began a NaN or an infinity.
#pragma once

#include <memory>
#include <string>

#include "runtime/device.h"

namespace steppe::runtime {

// Runs `compiled`, and writes its results only if they are finite. Else it throws NumericsError.
std::shared_ptr<const Executable> with_numerics_check(const compile::Program& program,
                                                      std::shared_ptr<const Executable> compiled,
                                                      const Device& device);

enum class Fault : std::uint8_t { None, Infinity, NaN };
// The worst fault among the array's elements.
Fault fault_in(const graph::Array& array);

// Runs the program one op at a time, and says where the earliest fault that reaches a result
// began. Gives nothing if the only ones are infinities that the program itself spells out, as a
// mask does.
std::string explain_fault(const graph::Graph& graph, const graph::Arrays& arguments,
                          const Device& device);

}  // namespace steppe::runtime
