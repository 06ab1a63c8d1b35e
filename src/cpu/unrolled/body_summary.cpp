#include "cpu/unrolled/body_summary.h"

#include <algorithm>
#include <cmath>

#include "cpu/jit/routine/vector_ops.h"
#include "graph/primitives/dot.h"
#include "graph/traverse.h"

namespace steppe::cpu::unrolled {

using graph::Op;

BodySummary::BodySummary(const graph::Node& loop, int vector_bytes) : vector_bytes_(vector_bytes) {
  visit(loop);
}

// On larger values, ordinary steps are as fast, and can use several threads. The bounds are
// estimates.
bool BodySummary::is_small() const {
  constexpr std::int64_t kMostInAValue = 512;
  constexpr double kMostElements = 8192, kMostFlops = 1 << 16;
  return is_possible_ && (sizes_.empty() || *sizes_.rbegin() <= kMostInAValue) &&
         cost_.elements <= kMostElements && cost_.flops <= kMostFlops;
}

std::vector<int> BodySummary::packings() const {
  constexpr double kMostScalars = 1024;
  std::vector<int> found{2};
  if (cost_.elements + cost_.flops / 2 > kMostScalars) return found;
  for (const int fewest : {3, 5, 17}) {
    const auto next = sizes_.lower_bound(found.back());
    if (next != sizes_.end() && *next < fewest) found.push_back(fewest);
  }
  return found;
}

void BodySummary::note(const TensorSpec& spec) {
  is_possible_ = is_possible_ && jit::fits_lanes(spec.dtype);
  sizes_.insert(element_count(spec.shape));
}

void BodySummary::visit(const graph::Node& control) {
  is_possible_ = is_possible_ && (control.op == Op::Cond || control.attributes.scan.length > 0);
  for (const auto& body : control.attributes.bodies) {
    for (const Tensor& x : graph::joined(body->parameters, body->results))
      is_possible_ = is_possible_ && x.size() > 0;
    for (const Tensor& result : body->results) note(result.spec());
    if (!is_small()) return;
    for (const Tensor& node : graph::sorted_nodes(body->results)) {
      if (is_small()) visit_in_body(*graph::key(node));
    }
  }
}

void BodySummary::visit_in_body(const graph::Node& node) {
  const Op op = node.op;
  const bool has_bodies = op == Op::Scan || op == Op::While || op == Op::Cond;
  is_possible_ = has_bodies || (!graph::has_several_results(op) && op != Op::AllReduce &&
                                element_count(node.spec.shape) > 0);
  if (!is_possible_ || graph::is_view(op) || op == Op::Parameter || op == Op::Result) return;
  if (!has_bodies) note(node.spec);
  if (node.inputs.empty() && !has_bodies) return;
  names_.append(names_.empty() ? "" : " ").append(graph::primitive(op).name);
  const graph::Cost cost = graph::cost_of(node);
  cost_.elements += cost.elements;
  cost_.flops += cost.flops;
  cycles_ += cycles_of_step(node);
  if (has_bodies) visit(node);
}

// As timed on Zen 5, in recurrent cells and HMMs. Element-wise ops share the start of one chain,
// and are slow to gather short rows.
double BodySummary::cycles_of_step(const graph::Node& node) const {
  constexpr double kStart = 200, kSharedStart = 20;
  const double lanes = vector_bytes_ / (size_of(node.spec.dtype) == 8 ? 8.0 : 4.0);
  const double elements = graph::cost_of(node).elements;
  if (node.op == Op::Dot) {
    const graph::DotAxes axes(node);
    const auto rows = static_cast<double>(axes.batch * axes.m * axes.k);
    return kStart + rows * std::ceil(static_cast<double>(axes.n) / lanes) / 2;
  }
  if (!graph::is_elementwise(node.op)) return kStart + elements / 2;
  const Shape& shape = node.spec.shape;
  const auto has_gaps = [](const Tensor& x) {
    if (!graph::is_view(x->op) || x->op == Op::Reshape || x->inputs[0].size() == 1) return false;
    return x->op != Op::Broadcast || x->inputs[0].shape().back() == 1;
  };
  const bool gathers = shape.size() > 1 && static_cast<double>(shape.back()) < lanes &&
                       std::ranges::any_of(node.inputs, has_gaps);
  return kSharedStart + elements / (gathers ? 4 : 2 * lanes);
}

}  // namespace steppe::cpu::unrolled
