#include "runtime/sizes/sized_number.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "graph/element_types.h"

namespace steppe::runtime {
namespace {

std::uint64_t bits_of_power(DType dtype, std::int64_t whole, double exponent) {
  const auto base = static_cast<double>(whole);
  const double root = std::abs(exponent) == 1 ? base : std::sqrt(base);
  std::uint64_t bits = 0;
  graph::visit_dtype(dtype, [&]<class T>(T) {
    const T element = is_float(dtype) ? graph::convert<T>(exponent < 0 ? 1 / root : root)
                                      : graph::convert<T>(whole);
    std::memcpy(&bits, &element, sizeof element);
  });
  return bits;
}

// The whole number whose power has these bits, if there is one.
std::optional<std::int64_t> base_of_power(DType dtype, std::uint64_t bits, double exponent) {
  constexpr double kLargest = 0x1p53;
  const double value = graph::visit_dtype(dtype, [&](auto element) {
    std::memcpy(&element, &bits, sizeof element);
    return graph::convert<double>(element);
  });
  const double base = std::round(std::pow(value, 1 / exponent));
  if (std::isnan(base) || std::abs(base) > kLargest) return std::nullopt;
  const auto whole = static_cast<std::int64_t>(base);
  return bits_of_power(dtype, whole, exponent) == bits ? std::optional(whole) : std::nullopt;
}

}  // namespace

std::optional<SizedNumber> SizedNumber::fit(DType dtype, const std::vector<std::uint64_t>& bits,
                                            Formulas& formulas) {
  if (std::ranges::count(bits, bits[0]) == std::ssize(bits)) {
    const Series same(bits.size(), static_cast<std::int64_t>(bits[0]));
    return SizedNumber(dtype, formulas.fit(same).value(), 0);
  }
  for (const double exponent : {1.0, -1.0, 0.5, -0.5}) {
    Series series;
    for (const std::uint64_t each : bits) {
      if (const auto base = base_of_power(dtype, each, exponent)) series.push_back(*base);
    }
    const auto formula = series.size() == bits.size() ? formulas.fit(series) : std::nullopt;
    if (formula) return SizedNumber(dtype, *formula, exponent);
    if (!is_float(dtype)) break;
  }
  return std::nullopt;
}

std::uint64_t SizedNumber::at(const Shape& values) const {
  return exponent_ == 0 ? static_cast<std::uint64_t>(values[formula_])
                        : bits_of_power(dtype_, values[formula_], exponent_);
}

}  // namespace steppe::runtime
