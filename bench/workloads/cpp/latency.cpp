// Times single calls of an exported model with one float32 input:  latency MODEL ROWS
#include <steppe/export.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

using namespace steppe;
using Clock = std::chrono::steady_clock;

namespace {

double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  constexpr int kInputs = 64;
  constexpr int kCalls = 20'000;
  const Clock::time_point began = Clock::now();
  const ExportedFunction model = ExportedFunction::load(argv[1]);
  model.compile();
  const double load_us = microseconds_since(began);

  ArrayView input{nullptr, DType::Float32, model.inputs()[0].shape};
  input.shape[0] = std::atoi(argv[2]);
  const std::int64_t size = element_count(input.shape);
  std::vector<float> values(kInputs * size);
  std::mt19937 random(0);
  for (float& value : values) value = std::uniform_real_distribution<float>()(random);
  std::vector<std::byte> output(model.results(input.shape[0])[0].bytes());
  const ResultSink sink{output.data(), static_cast<std::int64_t>(output.size())};

  std::vector<double> times(kCalls);
  for (int call = 0; call < kCalls; ++call) {
    input.data = values.data() + call % kInputs * size;
    const Clock::time_point start = Clock::now();
    model.run({&input, 1}, {&sink, 1});
    times[call] = microseconds_since(start);
  }
  std::sort(times.begin(), times.end());
  std::printf("{\"load_ms\": %.2f, \"median_us\": %.2f, \"p99_us\": %.2f}\n", load_us / 1000,
              times[kCalls / 2], times[kCalls / 100 * 99]);
}
