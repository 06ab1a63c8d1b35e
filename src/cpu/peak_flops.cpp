// Measures the processor's peak rate of multiply-adds, for profiles and benchmarks.

#include <algorithm>
#include <chrono>

#include "cpu/loops.h"
#include "graph/message.h"
#include "runtime/profiler/limits.h"
#include "runtime/thread_pool.h"
#include "steppe/config.h"

namespace steppe {

double runtime::profiler::multiply_add_rate(const std::string& isa, DType dtype,
                                            std::int64_t rounds) {
  const cpu::ProductKernels& kernels =
      *cpu::product_kernels_of(*cpu::instruction_set_named(isa, "profile")->kernels, dtype);
  const auto start = std::chrono::steady_clock::now();
  const double flops = 2 * kernels.depth_per_lane * kernels.spin_multiply_adds(rounds);
  return flops / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double config::measure_peak_flops(DType dtype) {
  using Clock = std::chrono::steady_clock;
  constexpr int kTrials = 25;
  constexpr std::int64_t kRounds = 2'000'000;
  if (!is_float(dtype))
    throw DTypeError(graph::message("measure_peak_flops: ", dtype, " is not a float"));
  const cpu::ProductKernels& kernels = *cpu::product_kernels(dtype);
  std::vector<double> flops(threads());
  std::vector<double> rates;
  for (int trial = 0; trial < kTrials; ++trial) {
    const Clock::time_point start = Clock::now();
    runtime::parallel(threads(), [&](int part) {
      flops[part] = 2 * kernels.depth_per_lane * kernels.spin_multiply_adds(kRounds);
    });
    const std::chrono::duration<double> elapsed = Clock::now() - start;
    rates.push_back(flops[0] * threads() / elapsed.count());
  }
  return *std::max_element(rates.begin(), rates.end());
}

}  // namespace steppe
