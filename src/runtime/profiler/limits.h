// Quick measurements of what this machine can do.
#pragma once

#include <string>

#include "runtime/profiler/report.h"

namespace steppe::runtime::profiler {

// The calling thread's rate in products, in FLOP/s, over `rounds` rounds of about 3 ns. Defined in
// cpu/.
double multiply_add_rate(const std::string& isa, DType dtype, std::int64_t rounds);

// Additions a second on the slowest of the pool's threads, for which a step waits. It takes 60 us.
double probe_core_speed();

// Fills in the machine's rates, for the setting and the precisions that the report has.
void measure_limits(Report& report);

}  // namespace steppe::runtime::profiler
