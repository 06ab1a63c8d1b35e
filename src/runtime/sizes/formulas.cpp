#include "runtime/sizes/formulas.h"

#include <algorithm>

namespace steppe::runtime {
namespace {

// A fit tries all pairs of terms. Programs have a few dozen.
constexpr std::size_t kMostTerms = 200;

// The arithmetic wraps, so that huge numbers such as hashes cause no overflow, and simply fit no
// formula.
template <class Formula, class Value>
std::int64_t value_of_formula(const Formula& formula, const Value& value_of) {
  const auto term = [&](int position) {
    return position < 0 ? 1 : static_cast<std::uint64_t>(value_of(position));
  };
  return static_cast<std::int64_t>(formula.factor * term(formula.left) * term(formula.right) +
                                   formula.sign * term(formula.other) + formula.offset);
}

bool is_constant(const Series& series) {
  return std::ranges::all_of(series, [&](std::int64_t value) { return value == series[0]; });
}

}  // namespace

Formulas::Formulas(const std::vector<Shape>& samples) : samples_(samples.size()) {
  for (std::size_t size = 0; size < samples[0].size(); ++size) {
    Series series;
    for (const Shape& sample : samples) series.push_back(sample[size]);
    add({.is_given = true}, std::move(series));
  }
}

int Formulas::add(const Formula& formula, Series series) {
  const int position = static_cast<int>(formulas_.size());
  if (!is_constant(series) && series.size() == samples_ && terms_.size() < kMostTerms)
    terms_.push_back(position);
  known_.emplace(series, position);
  formulas_.push_back(formula);
  series_.push_back(std::move(series));
  return position;
}

int Formulas::add_unknown(Series series) {
  return add({.is_given = true, .adds = false}, std::move(series));
}

void Formulas::retire_from(int first) {
  std::erase_if(terms_, [&](int position) { return position >= first; });
  std::erase_if(known_, [&](const auto& entry) { return entry.second >= first; });
}

std::optional<int> Formulas::fit(const Series& series) {
  constexpr std::int64_t kLargest = std::int64_t{1} << 60;
  if (const auto found = known_.find(series); found != known_.end()) return found->second;
  if (is_constant(series)) return add({.offset = series[0]}, series);
  if (std::ranges::any_of(series, [](auto value) { return value > kLargest || value < -kLargest; }))
    return std::nullopt;
  std::optional<Formula> formula = find_product(series);
  if (!formula) formula = find_sum(series);
  return formula ? std::optional(add(*formula, series)) : std::nullopt;
}

bool Formulas::gives(const Formula& formula, const Series& series) const {
  for (std::size_t i = 0; i < series.size(); ++i) {
    if (value_of_formula(formula, [&](int term) { return series_[term][i]; }) != series[i])
      return false;
  }
  return true;
}

std::optional<Formulas::Formula> Formulas::find_product(const Series& series) const {
  const auto attempt = [&](int left, int right) -> std::optional<Formula> {
    Formula formula{.factor = 1, .left = left, .right = right};
    const std::int64_t unit = value_of_formula(formula, [&](int term) { return series_[term][0]; });
    if (unit == 0) return std::nullopt;
    formula.factor = series[0] / unit;
    formula.adds = formulas_[left].adds && (right == kNone || formulas_[right].adds);
    return gives(formula, series) ? std::optional(formula) : std::nullopt;
  };
  for (const int left : terms_) {
    if (const auto formula = attempt(left, kNone)) return formula;
  }
  for (const int left : terms_) {
    for (const int right : terms_) {
      if (const auto formula = attempt(left, right)) return formula;
    }
  }
  return std::nullopt;
}

std::optional<Formulas::Formula> Formulas::find_sum(const Series& series) const {
  std::vector<int> terms = terms_;
  std::erase_if(terms, [&](int term) { return !formulas_[term].adds; });
  const auto attempt = [&](Formula formula) -> std::optional<Formula> {
    const std::int64_t rest = value_of_formula(formula, [&](int term) { return series_[term][0]; });
    if (__builtin_sub_overflow(series[0], rest, &formula.offset)) return std::nullopt;
    return gives(formula, series) ? std::optional(formula) : std::nullopt;
  };
  for (const int left : terms) {
    const std::int64_t rise = series_[left][1] - series_[left][0];
    if (rise == 0) continue;
    if (const auto formula = attempt({.factor = (series[1] - series[0]) / rise, .left = left}))
      return formula;
  }
  for (const int left : terms) {
    for (const int other : terms) {
      for (const int sign : {1, -1}) {
        if (const auto formula = attempt({.factor = 1, .left = left, .other = other, .sign = sign}))
          return formula;
      }
    }
  }
  return std::nullopt;
}

void Formulas::compute(std::size_t first, Shape& values) const {
  for (std::size_t i = first; i < formulas_.size(); ++i) {
    if (!formulas_[i].is_given)
      values[i] = value_of_formula(formulas_[i], [&](int term) { return values[term]; });
  }
}

Shape Formulas::at(const Shape& sizes) const {
  Shape values = sizes;
  values.resize(formulas_.size());
  compute(sizes.size(), values);
  return values;
}

void Formulas::set(int unknown, std::int64_t value, Shape& values) const {
  values[unknown] = value;
  compute(unknown + 1, values);
}

}  // namespace steppe::runtime
