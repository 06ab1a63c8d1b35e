// Fusion on a GPU. A region is a set of nodes that share one kernel: element-wise ops of one shape,
// reductions along one set of its axes, and element-wise ops on their results, in any order. A
// softmax or a normalisation is one region.
#pragma once

#include <optional>

#include "gpu/driver.h"
#include "graph/primitives/views.h"
#include "lowering/destinations.h"

namespace steppe::gpu {

// The shape that a region's kernel runs over, without axes of length 1. A row is the set of
// elements that one result of a reduction folds.
struct RowShape {
  Shape shape;
  // Whether each axis is reduced. If none is, each element is a row.
  std::vector<bool> is_folded;

  // For an element-wise node or a Reduce.
  static RowShape of(const Tensor& node);

  // Given a value for each axis, these return the values of the kept axes, or of the folded axes.
  Shape kept(const Shape& of_all) const;
  Shape folded(const Shape& of_all) const;
  std::int64_t rows() const { return element_count(kept(shape)); }
  std::int64_t length() const { return element_count(folded(shape)); }
  bool folds() const { return length() != 1; }
  // Whether the node has a value for each row, and not for each element.
  bool is_per_row(const Tensor& node) const { return folds() && node.size() == rows(); }
  bool operator==(const RowShape&) const = default;
};

// How a kernel's threads share the rows. `lanes` threads work on each row.
struct RowWork {
  RowWork(const RowShape& rows, const Traits& traits);

  int lanes = 1;
  // How many elements a thread takes at a time.
  int width = 1;
  // Whether neighbouring threads take neighbouring rows, and not a row's neighbouring elements.
  bool runs_across = false;
  // If the rows are few and long, each is cut into this many parts, and a second kernel folds the
  // parts' results.
  std::int64_t parts = 1;
};

// The strides of the axes that are longer than 1.
Shape squeezed_strides(const graph::Layout& layout);
using lowering::under_views;
// The layout of `value` within the node that it is a view of, if that node were stored in C order.
std::optional<graph::Layout> layout_under_views(const Tensor& value);

bool runs_on_host(const Tensor& node, const Traits& traits);
// An entry of a schedule is a region if this holds for its first node.
bool runs_in_region(const Tensor& node, const Traits& traits);
// The shape of a region's kernel.
RowShape rows_of(const Tensors& region);

// The nodes that compute, in the order in which they run. Each entry is a region or one other node.
std::vector<Tensors> schedule_regions(const graph::Graph& graph, bool updates_last,
                                      const Traits& traits);

}  // namespace steppe::gpu
