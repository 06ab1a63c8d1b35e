// Visits the draws of each quantity in an array of shape (chains, draws, ...), on the pool.
#pragma once

#include <cstdint>
#include <functional>

#include "steppe/tensor.h"

namespace steppe::mcmc::diagnostics {

class Columns {
 public:
  // Borrows the array. Throws ShapeError, in the name of `caller`, if it has fewer than two axes.
  Columns(const char* caller, ArrayView array);

  std::int64_t chains() const { return array_.shape[0]; }
  std::int64_t draws() const { return array_.shape[1]; }
  std::int64_t quantities() const { return quantities_; }

  // A column holds the first draws() / 2 and the last draws() / 2 draws of each chain. If draws()
  // is odd, the chains' middle draws come at the end.
  using Visitor = std::function<void(std::int64_t quantity, const double* column)>;
  // Each thread makes its own visitor. It checks for Ctrl-C as it goes.
  void visit(const std::function<Visitor()>& make_visitor) const;

 private:
  void gather(std::int64_t first, std::int64_t count, double* columns, std::int64_t pitch) const;

  ArrayView array_;
  std::int64_t quantities_ = 1;
};

}  // namespace steppe::mcmc::diagnostics
