#include "autodiff/cotangent_sum.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

#include "graph/general_forms.h"
#include "graph/narrowing.h"
#include "graph/node.h"
#include "graph/prim.h"
#include "graph/primitives/views.h"
#include "graph/state_lock.h"
#include "graph/traverse.h"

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

// Where a Pad's operand starts in C order, if its elements follow one another there.
std::optional<std::int64_t> start_of_run(const Tensor& term) {
  if (term->op != graph::Op::Pad || term->inputs[0].size() == 0) return std::nullopt;
  const graph::Layout window =
      graph::Layout::c_order(term.shape())
          .window(term->attributes.start, term->attributes.step, term->inputs[0].shape());
  return window.is_c_order() ? std::optional(window.offset) : std::nullopt;
}

// A Pad's operand and its start along one axis. They are kept here because the node forgets its
// operand if it is evaluated.
struct Piece {
  Tensor value;
  std::int64_t start;
};

// Concatenates as many of `pieces` as do not overlap, and leaves the others there.
Tensor concatenate_disjoint(std::vector<Piece>& pieces, const TensorSpec& whole, int axis) {
  TensorSpec gap = whole;
  Tensors parts;
  std::vector<Piece> overlapping;
  std::int64_t end = 0;
  const auto fill_to = [&](std::int64_t position) {
    gap.shape[axis] = position - end;
    if (position > end) parts.push_back(prim::full(gap, 0));
  };
  for (const Piece& piece : pieces) {
    if (piece.start < end) {
      overlapping.push_back(piece);
      continue;
    }
    fill_to(piece.start);
    parts.push_back(piece.value);
    end = piece.start + piece.value.shape()[axis];
  }
  fill_to(whole.shape[axis]);
  pieces = std::move(overlapping);
  return prim::concat(parts, axis);
}

// A Pad's window and operand, likewise kept in case the node is evaluated.
struct Placed {
  graph::Window window;
  Tensor value;
};

std::optional<Placed> as_placed(const Tensor& term) {
  const graph::StateLock lock;
  if (term->op != graph::Op::Pad || term->inputs[0].size() == 0) return std::nullopt;
  return Placed{graph::Window::of_pad(term), term->inputs[0]};
}

// Adds up Pads within the smallest window that holds them all, and pads once. Empty unless all
// terms are Pads that share one window, or together cover at most half of the value.
Tensor sum_within_window(const Tensors& terms) {
  std::vector<Placed> parts;
  for (const Tensor& term : terms) {
    std::optional<Placed> part = as_placed(term);
    if (!part) return {};
    parts.push_back(std::move(*part));
  }
  graph::Window hull = parts[0].window;
  if (!std::ranges::all_of(parts, [&](const Placed& part) { return part.window == hull; })) {
    for (const Placed& part : parts) hull = hull.around(part.window);
    if (2 * element_count(hull.shape) > terms[0].size()) return {};
  }
  Tensors inner;
  for (const auto& [window, value] : parts)
    inner.push_back(hull.locate(window).placed(value, hull.shape));
  return hull.placed(sum_cotangents(inner), terms[0].shape());
}

// Interleaves the gradients of slices such as x[::2] and x[1::2]: k Pads with a step of k along the
// axis, at k consecutive starts, become one Pad without gaps.
Tensors interleaved(const Tensors& terms, int axis) {
  Tensors result;
  std::map<Shape, std::multimap<std::int64_t, std::size_t>> by_window;
  std::vector<std::optional<Placed>> parts;
  for (const Tensor& term : terms) {
    const std::optional<Placed>& part = parts.emplace_back(as_placed(term));
    if (!part || part->window.step[axis] < 2) continue;
    Shape others = graph::joined(part->window.start, part->window.step, part->window.shape);
    const std::int64_t start = std::exchange(others[axis], 0);
    by_window[others].emplace(start, parts.size() - 1);
  }
  std::vector<bool> is_taken(terms.size());
  for (const auto& [others, phases] : by_window) {
    graph::Window window = parts[phases.begin()->second].value().window;
    std::int64_t next = window.start[axis];
    if (std::ssize(phases) != window.step[axis] ||
        !std::ranges::all_of(phases, [&](const auto& phase) { return phase.first == next++; }))
      continue;
    Shape apart = window.shape;
    apart.insert(apart.begin() + axis + 1, 1);
    Tensors values;
    for (const auto& [start, number] : phases) {
      values.push_back(prim::reshape(parts[number].value().value, apart));
      is_taken[number] = true;
    }
    window.shape[axis] *= std::exchange(window.step[axis], 1);
    result.push_back(window.placed(prim::reshape(prim::concat(values, axis + 1), window.shape),
                                   terms[0].shape()));
  }
  for (std::size_t i = 0; i < terms.size(); ++i) {
    if (!is_taken[i]) result.push_back(terms[i]);
  }
  return result;
}

}  // namespace

Tensor sum_cotangents(const Tensors& given) {
  if (given.size() <= 1) return given.empty() ? Tensor() : given[0];
  if (graph::wants_general_forms)
    return std::accumulate(given.begin() + 1, given.end(), given[0], prim::add);
  Tensor total = sum_within_window(given);
  if (total) return total;
  Tensors terms = given;
  for (int axis = given[0].rank(); given[0].rank() < kMaxRank && axis-- > 0;)
    terms = interleaved(terms, axis);
  if (terms.size() == 1) return terms[0];
  const auto add = [&](const Tensor& term) { total = total ? prim::add(total, term) : term; };
  std::map<int, std::vector<Piece>> pieces_by_axis;
  // `runs` are Pads that are contiguous in C order but padded along several axes, such as single
  // elements of a matrix. Concatenating them flattens the value, so among few terms they are simply
  // added. The limit is an estimate.
  constexpr std::size_t kFewTerms = 8;
  std::vector<Piece> runs;
  for (const Tensor& term : terms) {
    const graph::StateLock lock;
    if (const auto axis = padded_axis(term)) {
      pieces_by_axis[*axis].push_back({term->inputs[0], term->attributes.start[*axis]});
    } else if (const auto start = start_of_run(term); start && terms.size() > kFewTerms) {
      runs.push_back({prim::reshape(term->inputs[0], {term->inputs[0].size()}), *start});
    } else {
      add(term);
    }
  }
  std::ranges::stable_sort(runs, {}, &Piece::start);
  while (!runs.empty()) {
    const TensorSpec flat{terms[0].dtype(), {terms[0].size()}};
    add(prim::reshape(concatenate_disjoint(runs, flat, 0), terms[0].shape()));
  }
  for (auto& [axis, pieces] : pieces_by_axis) {
    std::ranges::stable_sort(pieces, {}, &Piece::start);
    while (!pieces.empty()) add(concatenate_disjoint(pieces, terms[0].spec(), axis));
  }
  return total;
}

}  // namespace steppe::autodiff
