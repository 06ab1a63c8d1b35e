// An option that takes the slope of a root at 0 to be 0, where it is really infinite. A 0 under a
// root has usually underflowed, or is the distance between equal points. The slope of the whole
// expression is then 0, but the chain rule would give NaN. Samplers set the option.
#pragma once

#include <utility>

namespace steppe::graph {

// Whether gradients that are recorded now take the slope of `sqrt` and `power` at 0 to be 0.
inline thread_local bool wants_flat_roots = false;

class FlatRootsScope {
 public:
  explicit FlatRootsScope(bool wanted) : outer_(std::exchange(wants_flat_roots, wanted)) {}
  ~FlatRootsScope() { wants_flat_roots = outer_; }
  FlatRootsScope(const FlatRootsScope&) = delete;
  FlatRootsScope& operator=(const FlatRootsScope&) = delete;

 private:
  bool outer_;
};

}  // namespace steppe::graph
