// Quick measurements of what this machine can do.
#pragma once

#include <cstdint>
#include <string>

#include "steppe/dtype.h"

namespace steppe::runtime::profiler {

struct Report;

// The calling thread's peak in FLOP/s, from a multiply-add loop of `rounds` rounds of about 3 ns
// each. It is defined in cpu/.
double multiply_add_rate(const std::string& isa, DType dtype, std::int64_t rounds);

// Additions a second on the pool's slowest thread, which sets the pace of a step. It takes 60 us.
double probe_core_speed();

// Fills in the machine's rates, for the setting and the precisions that the report has.
void measure_limits(Report& report);

}  // namespace steppe::runtime::profiler
