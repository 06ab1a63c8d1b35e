// Loops and branches that are compiled and differentiable.
//
// A body is called once, on symbolic values. It may use outer tensors and read and assign
// variables; the assignments take effect as often as the body runs.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "steppe/operand.h"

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

using LoopCondition = std::function<Tensor(const Tensors& carry)>;

// Replaces the carry by `body(carry)` as long as `condition(carry)`, a boolean of one element,
// holds. The condition is called twice: on a symbolic carry, and on the first one.
//
// It is a scan if the condition reads only counters that start from constants. Otherwise its
// gradient takes time and memory for the steps that it took, with or without a limit.
Tensors while_loop(const LoopCondition& condition, const TensorFunction& body, const Tensors& carry,
                   std::optional<std::int64_t> maximum_iterations = {});

// Replaces the carry by `body(i, carry)` for each i from `lower` to `upper` - 1. It is a
// while_loop if a bound is symbolic, and otherwise a scan.
Tensors fori_loop(const Operand& lower, const Operand& upper,
                  const std::function<Tensors(const Tensor& i, const Tensors& carry)>& body,
                  const Tensors& carry);

// Runs one branch, chosen by a boolean of one element. Both give the same shapes and dtypes.
Tensors cond(const Tensor& predicate, const std::function<Tensors()>& if_true,
             const std::function<Tensors()>& if_false);

// Runs the branch at an integer `index`, or the nearest branch if the index is out of range.
Tensors switch_case(const Tensor& index, const std::vector<std::function<Tensors()>>& branches);

// The running results of an associative `combine(earlier, later)` along an axis. It is called
// about 2 log2(n) times, on many elements at once.
Tensors associative_scan(const std::function<Tensors(const Tensors&, const Tensors&)>& combine,
                         const Tensors& elements, bool reverse = false, int axis = 0);

// The stacked results of `fn` for each position along the first axis of `xs`. Each of its ops
// becomes one op on all positions, unless it assigns variables: then it is a scan.
Tensors vectorized_map(const TensorFunction& fn, const Tensors& xs);

}  // namespace steppe
