#include "cpu/steps/spill.h"

#include <cstring>

namespace steppe::cpu {

void spill(std::byte* running, std::byte* totals, std::int64_t count) {
  const auto* from = reinterpret_cast<const float*>(running);
  auto* to = reinterpret_cast<double*>(totals);
  for (std::int64_t i = 0; i < count; ++i) to[i] += from[i];
  std::memset(running, 0, count * sizeof(float));
}

void unspill(std::byte* running, const std::byte* totals, std::int64_t count) {
  const auto* from = reinterpret_cast<const double*>(totals);
  auto* to = reinterpret_cast<float*>(running);
  for (std::int64_t i = 0; i < count; ++i) to[i] = static_cast<float>(from[i] + to[i]);
}

}  // namespace steppe::cpu
