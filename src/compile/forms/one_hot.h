// Recognises `one_hot`, `eye` and `diag` by what they are made of.
#pragma once

#include "graph/node.h"

namespace steppe::compile {

// Zeros along an axis, except at `ids`, which may be out of range. There it is `scale`, or 1 if
// that is empty. Both have length 1 along the axis.
struct OneHot {
  Tensor ids;
  Tensor scale;

  template <class View>
  OneHot seen_by(View view) const {
    return {ids ? view(ids) : ids, scale ? view(scale) : scale};
  }
};

// The result's ids are empty unless `x` is one-hot along the axis.
OneHot one_hot_along(const Tensor& x, int axis);

}  // namespace steppe::compile
