#include "autodiff/cotangent_sum.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>

#include "graph/narrowing.h"
#include "graph/node.h"
#include "graph/prim.h"
#include "graph/primitives/views.h"
#include "graph/state_lock.h"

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

// What a Pad was made of. The node itself forgets that if it is evaluated.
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

// Empty unless all terms are Pads that place their operands alike.
Tensor sum_within_window(const Tensors& terms) {
  graph::StateLock lock;
  Tensors parts;
  for (const Tensor& term : terms) {
    if (term->op != graph::Op::Pad ||
        graph::Window::of_pad(term) != graph::Window::of_pad(terms[0]))
      return {};
    parts.push_back(term->inputs[0]);
  }
  const graph::Window window = graph::Window::of_pad(terms[0]);
  lock.release();
  return window.placed(std::accumulate(parts.begin() + 1, parts.end(), parts[0], prim::add),
                       terms[0].shape());
}

}  // namespace

Tensor sum_cotangents(const Tensors& terms) {
  if (terms.size() <= 1) return terms.empty() ? Tensor() : terms[0];
  Tensor total = sum_within_window(terms);
  if (total) return total;
  const auto add = [&](const Tensor& term) { total = total ? prim::add(total, term) : term; };
  std::map<int, std::vector<Piece>> pieces_by_axis;
  // Such as single elements of a matrix. A few are added as they are, which keeps the axes apart.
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
