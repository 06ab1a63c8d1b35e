// Test data and settings. The random programs use these too, and build without GoogleTest.
#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "graph/array.h"
#include "runtime/plan_overrides.h"
#include "steppe/config.h"
#include "steppe/tensor.h"

namespace steppe::testing {

using Random = std::mt19937_64;

// From `first` to `last`, both included. The same on every platform, unlike the distributions.
std::int64_t draw(Random& random, std::int64_t first, std::int64_t last);
double draw_real(Random& random, double low, double high);

// Uniform in [low, high), and then converted. Bools are true half of the time.
graph::Array random_array(Random& random, const TensorSpec& spec, double low = -1, double high = 1);
Tensor random_tensor(Random& random, const TensorSpec& spec, double low = -1, double high = 1);
Tensor floats(const std::vector<float>& values);
std::vector<double> values_of(const graph::Array& array);

// Uses this instruction set and this many threads while it lives. It plans for a 1 MB cache, so
// that a test sees the same plan on every processor.
class Settings {
 public:
  Settings(const std::string& isa, int threads);
  ~Settings();
  Settings(const Settings&) = delete;
  Settings& operator=(const Settings&) = delete;

 private:
  std::string isa_ = config::isa();
  int threads_ = config::threads();
  std::optional<runtime::PlanOverrides> overrides_ = runtime::plan_overrides();
};

}  // namespace steppe::testing
