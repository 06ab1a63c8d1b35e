// Products of tensors whose axes carry labels: the common ground of matmul, tensordot and einsum.
#pragma once

#include <vector>

#include "steppe/tensor.h"

namespace steppe::ops {

using Labels = std::vector<int>;

// The `labels` that are, or are not, in `others`. They keep their order.
Labels among(Labels labels, const Labels& others);
Labels without(Labels labels, const Labels& others);

// One label for each axis, and none twice.
struct Labelled {
  Tensor tensor;
  Labels labels;
};

// prim::dot. Integers that were widened from 8 bits, as quantised layers' are, are multiplied as
// floats wide enough to be exact, because those have the fast kernels.
Tensor fastest_dot(const Tensor& a, const Tensor& b, int batch, int contracted);

// The product of `terms`, summed over every label that is not in `output`. Axes with one label
// have the same length, or length 1. Those are dropped and never broadcast, so a weight that a
// batch shares stays one matrix.
Tensor contract(std::vector<Labelled> terms, const Labels& output);

}  // namespace steppe::ops
