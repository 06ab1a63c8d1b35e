#include "trial/oracle.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <sstream>

#include "graph/element_types.h"
#include "graph/interpreter.h"
#include "graph/message.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

using graph::Array;
using graph::Arrays;

constexpr int kMaxSamples = 400;
constexpr double kSpreadsAllowed = 2;

// Infinite between integers that differ, and where NaN or infinity meets anything else.
std::vector<double> distances(const Array& a, const Array& b) {
  std::vector<double> apart(element_count(a.spec.shape));
  graph::visit_dtype(a.spec.dtype, [&]<class T>(T) {
    for (std::size_t i = 0; i < apart.size(); ++i) {
      const auto x = graph::widen(a.as<T>()[i]);
      const auto y = graph::widen(b.as<T>()[i]);
      if (x == y || (std::isnan(x) && std::isnan(y))) continue;
      const bool has_size = is_float(a.spec.dtype) && std::isfinite(x) && std::isfinite(y);
      apart[i] = has_size ? std::fabs(static_cast<double>(x) - static_cast<double>(y))
                          : std::numeric_limits<double>::infinity();
    }
  });
  return apart;
}

}  // namespace

bool have_same_bits(const Array& a, const Array& b) {
  return a.spec == b.spec && std::memcmp(a.data(), b.data(), a.spec.bytes()) == 0;
}

Oracle::Oracle(const graph::Graph& graph, Arrays arguments)
    : graph_(graph), arguments_(std::move(arguments)) {
  for (const Tensor& result : graph.results) allowed_.emplace_back(result.size());
  try {
    expected_ = graph::interpret(graph, arguments_);
  } catch (const IndexError&) {
    has_sample_failed_ = true;
  }
}

bool Oracle::add_sample() {
  if (samples_ == kMaxSamples) return false;
  try {
    const Arrays sample = noisy_.run(graph_, arguments_, samples_++);
    for (std::size_t i = 0; i < sample.size(); ++i) {
      const std::vector<double> apart = distances(sample[i], expected_.value()[i]);
      for (std::size_t j = 0; j < apart.size(); ++j)
        allowed_[i][j] = std::max(allowed_[i][j], kSpreadsAllowed * apart[j]);
    }
  } catch (const IndexError&) {
    has_sample_failed_ = true;
  }
  return true;
}

bool Oracle::allows_error() {
  while (!has_sample_failed_ && add_sample()) {
  }
  return has_sample_failed_;
}

std::optional<std::string> Oracle::fault_in(const Arrays& found) {
  const Arrays& expected = expected_.value();
  if (found.size() != expected.size()) return "the number of results differs";
  for (std::size_t i = 0; i < found.size(); ++i) {
    const TensorSpec& spec = expected[i].spec;
    if (found[i].spec != spec)
      return graph::message("result ", i, " is ", found[i].spec, ", not ", spec);
    const std::vector<double> apart = distances(found[i], expected[i]);
    for (std::size_t j = 0; j < apart.size(); ++j) {
      while (apart[j] > allowed_[i][j]) {
        if (add_sample()) continue;
        std::ostringstream text;
        text << "result " << i << ", a " << to_string(spec) << ", has " << values_of(found[i])[j]
             << " at " << j << ", not " << values_of(expected[i])[j] << ". It is off by "
             << apart[j] << ", and rounding explains " << allowed_[i][j];
        return text.str();
      }
    }
  }
  return std::nullopt;
}

Strictness Oracle::strictness(std::size_t result, const Array& found) const {
  const Array& expected = expected_.value()[result];
  double largest = 0;
  for (const double value : values_of(expected)) {
    if (std::isfinite(value)) largest = std::max(largest, std::fabs(value));
  }
  const std::vector<double> apart = distances(found, expected);
  Strictness counts{std::ssize(apart)};
  for (std::size_t j = 0; j < apart.size(); ++j) {
    counts.equal += apart[j] == 0 ? 1 : 0;
    counts.loose += apart[j] != 0 && allowed_[result][j] > largest / 100 ? 1 : 0;
  }
  return counts;
}

}  // namespace steppe::testing
