// Loops and branches that are compiled and differentiable.
//
// A body is called once, on symbolic values. It may use outer tensors and read and assign
// variables; the assignments take effect as often as the body runs.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "steppe/tensor.h"

namespace steppe {

struct ScanResult {
  Tensors carry;
  Tensors ys;
};

using ScanBody = std::function<ScanResult(const Tensors& carry, const Tensors& x)>;

struct ScanOptions {
  // Needed only where there are no xs.
  std::optional<std::int64_t> length;
  // Runs from the last step to the first. ys[t] still belongs to xs[t].
  bool reverse = false;
};

// Runs `body` over the first axis of `xs`, and returns the last carry and the stacked ys.
// The carry keeps its shapes and dtypes.
ScanResult scan(const ScanBody& body, const Tensors& carry, const Tensors& xs,
                const ScanOptions& options = {});

// Runs one branch, chosen by a boolean of one element. Both give the same shapes and dtypes.
Tensors cond(const Tensor& predicate, const std::function<Tensors()>& if_true,
             const std::function<Tensors()>& if_false);

}  // namespace steppe
