// Fits formulas to integers, such as a graph's lengths, that depend on a few sizes. A *sample* is
// one choice of the sizes, at which the integers are known.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "steppe/tensor.h"

namespace steppe::runtime {

// One number's value in each of the samples.
using Series = std::vector<std::int64_t>;

// A growing list of formulas, each a sum or a product of the sizes and of earlier formulas.
class Formulas {
 public:
  // The sizes in each of at least three samples. The first formulas are the sizes themselves.
  explicit Formulas(const std::vector<Shape>& samples);

  // The position of a formula that gives these values in the first samples, if a simple one does.
  std::optional<int> fit(const Series& series);
  // Adds a further size, whose value is given later with `set`. Fits use it only in products, never
  // in sums.
  int add_unknown(Series series);
  // Keeps later fits from using the formulas from that position on.
  void retire_from(int first);

  // The values of all formulas.
  Shape at(const Shape& sizes) const;
  // Gives an unknown its value, and computes the formulas after it again.
  void set(int unknown, std::int64_t value, Shape& values) const;

 private:
  static constexpr int kNone = -1;

  // factor * left * right + sign * other + offset, where a missing left or right is 1.
  struct Formula {
    std::int64_t factor = 0, offset = 0;
    int left = kNone, right = kNone, other = kNone, sign = 0;
    bool is_given = false;
    // Whether it may be part of a sum.
    bool adds = true;
  };

  std::optional<Formula> find_product(const Series& series) const;
  std::optional<Formula> find_sum(const Series& series) const;
  bool gives(const Formula& formula, const Series& series) const;
  int add(const Formula& formula, Series series);
  void compute(std::size_t first, Shape& values) const;

  std::size_t samples_;
  std::vector<Formula> formulas_;
  std::vector<Series> series_;
  // The positions of the formulas that a fit may build on. Constant ones are left out.
  std::vector<int> terms_;
  std::map<Series, int> known_;
};

}  // namespace steppe::runtime
