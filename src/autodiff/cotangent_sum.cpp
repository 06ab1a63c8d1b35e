#include "autodiff/cotangent_sum.h"

#include <algorithm>
#include <map>
#include <optional>

#include "graph/node.h"
#include "graph/prim.h"

namespace steppe::autodiff {
namespace {

// The axis along which a Pad only adds zeros before and after, leaving all others as they are.
std::optional<int> padded_axis(const Tensor& term) {
  if (term->op != graph::Op::Pad || term->inputs[0].size() == 0) return std::nullopt;
  std::optional<int> found;
  for (int axis = 0; axis < term.rank(); ++axis) {
    const std::int64_t length = term->inputs[0].shape()[axis];
    if (length > 1 && term->attributes.step[axis] != 1) return std::nullopt;
    if (length == term.shape()[axis]) continue;
    if (found) return std::nullopt;
    found = axis;
  }
  return found;
}

// Concatenates as many of `pads` as do not overlap, and leaves the others there.
Tensor concatenate_disjoint(Tensors& pads, int axis) {
  TensorSpec gap = pads[0].spec();
  const std::int64_t length = gap.shape[axis];
  Tensors parts;
  Tensors overlapping;
  std::int64_t end = 0;
  const auto fill_to = [&](std::int64_t position) {
    gap.shape[axis] = position - end;
    if (position > end) parts.push_back(prim::full(gap, 0));
  };
  for (const Tensor& pad : pads) {
    const std::int64_t start = pad->attributes.start[axis];
    if (start < end) {
      overlapping.push_back(pad);
      continue;
    }
    fill_to(start);
    parts.push_back(pad->inputs[0]);
    end = start + parts.back().shape()[axis];
  }
  fill_to(length);
  pads = std::move(overlapping);
  return prim::concat(parts, axis);
}

}  // namespace

Tensor sum_cotangents(const Tensors& terms) {
  if (terms.size() == 1) return terms[0];
  Tensor total;
  const auto add = [&](const Tensor& term) { total = total ? prim::add(total, term) : term; };
  std::map<int, Tensors> pads_by_axis;
  for (const Tensor& term : terms) {
    if (const auto axis = padded_axis(term)) {
      pads_by_axis[*axis].push_back(term);
    } else {
      add(term);
    }
  }
  for (auto& entry : pads_by_axis) {
    const int axis = entry.first;
    Tensors& pads = entry.second;
    std::stable_sort(pads.begin(), pads.end(), [&](const Tensor& a, const Tensor& b) {
      return a->attributes.start[axis] < b->attributes.start[axis];
    });
    while (!pads.empty()) add(concatenate_disjoint(pads, axis));
  }
  return total;
}

}  // namespace steppe::autodiff
