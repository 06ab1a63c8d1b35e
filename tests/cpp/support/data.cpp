#include "support/data.h"

#include "graph/node.h"

namespace steppe::testing {

using graph::Array;

std::int64_t draw(Random& random, std::int64_t first, std::int64_t last) {
  return first + static_cast<std::int64_t>(random() % (last - first + 1));
}

double draw_real(Random& random, double low, double high) {
  return low + (high - low) * static_cast<double>(random() >> 11) * 0x1p-53;
}

Array random_array(Random& random, const TensorSpec& spec, double low, double high) {
  std::vector<double> values(element_count(spec.shape));
  for (double& value : values) {
    value = spec.dtype == DType::Bool ? static_cast<double>(random() & 1)
                                      : draw_real(random, low, high);
  }
  Array array = Array::uninitialised(spec);
  graph::import_array({values.data(), DType::Float64, spec.shape}, spec.dtype, array.data());
  return array;
}

Tensor random_tensor(Random& random, const TensorSpec& spec, double low, double high) {
  return graph::data(random_array(random, spec, low, high));
}

Tensor floats(const std::vector<float>& values) {
  return Tensor::from_vector(values, {static_cast<std::int64_t>(values.size())});
}

std::vector<double> values_of(const Array& array) {
  std::vector<double> values(element_count(array.spec.shape));
  graph::import_array({array.data(), array.spec.dtype, array.spec.shape}, DType::Float64,
                      reinterpret_cast<std::byte*>(values.data()));
  return values;
}

Settings::Settings(const std::string& isa, int threads) {
  config::set_isa(isa);
  config::set_threads(threads);
  runtime::set_plan_overrides(runtime::PlanOverrides{.cache_bytes = 1 << 20});
}

Settings::~Settings() {
  config::set_isa(isa_);
  config::set_threads(threads_);
  runtime::set_plan_overrides(overrides_);
}

}  // namespace steppe::testing
