#include "runtime/profiler/limits.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <numeric>

#include "graph/storage.h"
#include "runtime/profiler/hooks.h"
#include "runtime/profiler/report.h"
#include "runtime/thread_pool.h"
#include "steppe/config.h"
#include "system/machine.h"

namespace steppe::runtime::profiler {
namespace {

// All threads run at once, as they may share a core's units or its power.
double mean_rate(int threads, const std::string& isa, DType dtype, std::int64_t rounds) {
  std::vector<double> rates(threads);
  parallel(threads, [&](int part) { rates[part] = multiply_add_rate(isa, dtype, rounds); });
  return std::accumulate(rates.begin(), rates.end(), 0.0) / threads;
}

// Independent additions fill all of a core's issue slots. So, like kernels, they slow down when the
// core's other hardware thread is busy. A multiply-add loop leaves slots free, and would not.
double addition_rate() {
  constexpr std::uint64_t kRounds = 60'000;
  std::uint64_t a = 0, b = 0, c = 0, d = 0, e = 0, f = 0, g = 0, h = 0;
  const auto start = std::chrono::steady_clock::now();
  for (std::uint64_t i = 0; i < kRounds; ++i) {
    a += i, b += i, c += i, d += i, e += i, f += i, g += i, h += i;
    asm volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e), "+r"(f), "+r"(g), "+r"(h));
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return 8 * kRounds / elapsed.count();
}

double peak_rate(int threads, const std::string& isa, DType dtype) {
  double best = 0;
  for (int trial = 0; trial < 8; ++trial)
    best = std::max(best, mean_rate(threads, isa, dtype, 100'000));
  return best * threads;
}

// Measures the bandwidth by copying a block too large for the caches, unless memory is short.
void measure_memory(Machine& machine, int threads) {
  constexpr std::int64_t kLeast = std::int64_t{64} << 20;
  const std::int64_t bytes =
      std::clamp<std::int64_t>(2 * system::machine().topology.shared.bytes, kLeast, 4 * kLeast);
  if (bytes > config::memory_limit() / 8) return;
  std::byte* const pages = graph::map_pages(bytes);
  const auto rate_of = [&](const auto& touch) {
    const double start = now();
    parallel(threads, [&](int part) {
      const Range share = share_of(bytes, part, threads, 4096);
      touch(pages + share.begin, share.size());
    });
    return static_cast<double>(bytes) / (now() - start);
  };
  machine.fresh_bytes_per_second =
      rate_of([](std::byte* own, std::int64_t size) { std::memset(own, 1, size); });
  for (int trial = 0; trial < 3; ++trial) {
    const double rate = rate_of(
        [](std::byte* own, std::int64_t size) { std::memcpy(own, own + size / 2, size / 2); });
    machine.bytes_per_second = std::max(machine.bytes_per_second, rate);
  }
  graph::unmap_pages(pages, bytes);
}

}  // namespace

double probe_core_speed() {
  std::vector<double> rates(config::threads());
  parallel(static_cast<int>(rates.size()), [&](int part) { rates[part] = addition_rate(); });
  return *std::min_element(rates.begin(), rates.end());
}

void measure_limits(Report& report) {
  Machine& machine = report.machine;
  const int threads = std::min(machine.threads, machine.usable_cpus);
  const std::string& isa = report.setting.at("isa");
  const std::string& best_isa = report.setting.at("best_isa");
  double most_seconds = -1;
  for (const DType dtype : {DType::Float32, DType::Float64, DType::BFloat16, DType::Float16}) {
    double seconds = 0;
    for (const Kernel& kernel : report.kernels)
      seconds += kernel.precision == name_of(dtype) ? kernel.seconds : 0;
    if (seconds == 0 && dtype != DType::Float32) continue;
    const double peak = machine.peak_flops[std::string(name_of(dtype))] =
        peak_rate(threads, isa, dtype);
    if (isa != best_isa && seconds > most_seconds)
      machine.best_isa_gain = peak_rate(threads, best_isa, dtype) / peak;
    most_seconds = std::max(most_seconds, seconds);
  }
  const system::Rates& rates = system::rates_of(isa);
  const double cycles_per_second = machine.peak("float32") / rates.flops;
  machine.elements_per_second = cycles_per_second * rates.elements;
  machine.cached_bytes_per_second = cycles_per_second * rates.second_bytes;
  machine.lanes = rates.lanes;
  try {
    measure_memory(machine, threads);
  } catch (const std::bad_alloc&) {
    machine.bytes_per_second = 0;
  }
}

}  // namespace steppe::runtime::profiler
