#include "gpu/regions.h"

#include <algorithm>

#include "compile/schedule.h"
#include "gpu/kernels/formulas.h"
#include "gpu/kernels/strip.h"
#include "graph/primitives/views.h"

namespace steppe::gpu {
namespace {

using graph::key;
using graph::Op;

// Limits that keep a kernel within its arguments, registers and shared memory. The inputs and
// outputs fit kMostPointers, and the other two are estimates.
constexpr std::size_t kMostNodes = 160;
constexpr std::size_t kMostInputs = 24;
constexpr std::size_t kMostOutputs = 18;
constexpr int kMostFolds = 6;

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

class OpenRegion {
 public:
  OpenRegion(const graph::NodeMap<int>& uses, const graph::NodeMap<Tensor>& folds,
             const Traits& traits)
      : uses_(uses), folds_of_terms_(folds), traits_(traits) {}

  const Tensors& nodes() const { return nodes_; }

  // Returns whether the node joined the region. The first node always does.
  bool try_to_add(const Tensor& node) {
    RowShape rows = nodes_.empty() ? RowShape::of(node) : rows_;
    if (node->op == Op::Reduce && !rows.folds() && RowShape::of(node).shape == rows.shape)
      rows = RowShape::of(node);
    if (!nodes_.empty() &&
        !(has_room_for(node) && fits(node, rows) && !belongs_to_later_fold(node)))
      return false;
    rows_ = std::move(rows);
    for (const Tensor& input : node->inputs) {
      const auto member = uses_left_.find(key(under_views(input)));
      if (member != uses_left_.end()) {
        outputs_ -= --member->second == 0 ? 1 : 0;
      } else if (!graph::known_fill(input)) {
        inputs_.insert(key(input));
      }
    }
    nodes_.push_back(node);
    uses_left_[key(node)] = uses_.at(key(node));
    ++outputs_;
    folds_ += node->op == Op::Reduce ? 1 : 0;
    return true;
  }

 private:
  bool has_room_for(const Tensor& node) const {
    return nodes_.size() < kMostNodes && inputs_.size() + node->inputs.size() <= kMostInputs &&
           outputs_ < kMostOutputs && (node->op != Op::Reduce || folds_ < kMostFolds);
  }

  // Whether the node only feeds a reduction of another shape. It would have to be stored here, but
  // not in that reduction's kernel.
  bool belongs_to_later_fold(const Tensor& node) const {
    const auto fold = folds_of_terms_.find(key(node));
    if (fold == folds_of_terms_.end() || !rows_.folds() || RowShape::of(fold->second) == rows_)
      return false;
    return std::ranges::none_of(node->inputs, [&](const Tensor& input) {
      const Tensor source = under_views(input);
      return uses_left_.contains(key(source)) && source.size() == node.size();
    });
  }

  bool fits(const Tensor& node, const RowShape& rows) const {
    const bool is_fold = node->op == Op::Reduce;
    const bool is_per_row = !is_fold && rows.is_per_row(node);
    if (is_fold && RowShape::of(node) != rows) return false;
    if (!is_fold && squeezed(node.shape()) != (is_per_row ? rows.kept(rows.shape) : rows.shape))
      return false;
    // If rows are cut into parts, this kernel never has the result of a whole row.
    const bool has_row_results = RowWork(rows, traits_).parts == 1;
    if (is_per_row && !has_row_results) return false;
    return std::ranges::all_of(node->inputs, [&](const Tensor& input) {
      const Tensor source = under_views(input);
      if (!uses_left_.contains(key(source))) return true;
      const std::optional<graph::Layout> layout = layout_under_views(input);
      if (!layout || layout->offset != 0) return false;
      const Shape strides = squeezed_strides(*layout);
      if (!rows.is_per_row(source))
        return !is_per_row && strides == graph::c_order_strides(rows.shape);
      const Shape of_rows = graph::c_order_strides(rows.kept(rows.shape));
      if (is_per_row) return strides == of_rows;
      return has_row_results && rows.kept(strides) == of_rows &&
             std::ranges::all_of(rows.folded(strides), [](auto stride) { return stride == 0; });
    });
  }

  const graph::NodeMap<int>& uses_;
  const graph::NodeMap<Tensor>& folds_of_terms_;
  const Traits& traits_;
  Tensors nodes_;
  RowShape rows_;
  graph::NodeSet inputs_;
  graph::NodeMap<int> uses_left_;
  std::size_t outputs_ = 0;
  int folds_ = 0;
};

bool computes(const Tensor& node) {
  if (graph::has_several_results(node->op)) return true;
  return !graph::is_view(node->op) && node->op != Op::Result && !node->inputs.empty();
}

}  // namespace

RowShape RowShape::of(const Tensor& node) {
  const Shape& full = node->op == Op::Reduce ? node->inputs[0].shape() : node.shape();
  RowShape rows;
  for (std::size_t axis = 0; axis < full.size(); ++axis) {
    if (full[axis] == 1) continue;
    rows.shape.push_back(full[axis]);
    rows.is_folded.push_back(node.shape()[axis] == 1);
  }
  return rows;
}

Shape RowShape::kept(const Shape& of_all) const {
  Shape entries;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!is_folded[axis]) entries.push_back(of_all[axis]);
  }
  return entries;
}

Shape RowShape::folded(const Shape& of_all) const {
  std::vector<bool> is_kept = is_folded;
  is_kept.flip();
  return RowShape{shape, is_kept}.kept(of_all);
}

RowWork::RowWork(const RowShape& shape, const Traits& traits) {
  constexpr std::int64_t kShortRow = 16;
  const std::int64_t rows = shape.rows(), length = shape.length();
  // An estimate of the threads that keep loads in flight on every multiprocessor while other
  // threads compute.
  const std::int64_t enough = 1024 * std::int64_t{traits.multiprocessors};
  if (shape.folds() && (length <= kShortRow || rows == 0)) return;
  width = strip_width(rows * length, traits);
  if (!shape.folds()) return;
  runs_across = !shape.is_folded.back() && rows >= kShortRow;
  if (runs_across) {
    lanes = rows >= enough ? 1 : 8;
  } else {
    for (lanes = width > 1 ? 8 : 32; lanes < kGroupThreads && length > 4 * lanes; lanes *= 2) {
      if (lanes >= 32 && rows * lanes >= enough && length <= 32 * lanes) break;
    }
  }
  // Cutting rows into parts costs a launch, and ends the region early if the row's result is used
  // again, as in a softmax. So it is done only for long rows on an underused GPU.
  const std::int64_t most_terms = runs_across ? 32 : 128, terms = length / lanes;
  const std::int64_t threads = std::max<std::int64_t>(rows * lanes, kGroupThreads);
  if (terms > most_terms && threads < enough)
    parts = std::min(terms / (most_terms / 4), 2 * enough / threads);
}

Shape squeezed_strides(const graph::Layout& layout) {
  Shape strides;
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.shape[axis] != 1) strides.push_back(layout.strides[axis]);
  }
  return strides;
}

std::optional<graph::Layout> layout_under_views(const Tensor& value) {
  if (!graph::is_view(value->op)) return graph::Layout::c_order(value.shape());
  const std::optional<graph::Layout> inner = layout_under_views(value->inputs[0]);
  return inner ? graph::view_layout(*key(value), *inner) : std::nullopt;
}

bool runs_on_host(const Tensor& node, const Traits& traits) {
  if (!computes(node) || graph::has_several_results(node->op)) return false;
  const Op op = node->op;
  if (op == Op::AllReduce || op == Op::Eigh || op == Op::Eig || op == Op::Svd) return true;
  if (op == Op::Fft) return !traits.has_float64;
  const auto is_double = [](const Tensor& x) { return x.dtype() == DType::Float64; };
  const bool only_moves = node->op == Op::Concat || node->op == Op::Pad;
  if (!traits.has_float64 && !only_moves &&
      (is_double(node) || std::ranges::any_of(node->inputs, is_double))) {
    return true;
  }
  return graph::is_elementwise(node->op) && !has_formula(*key(node), traits);
}

bool runs_in_region(const Tensor& node, const Traits& traits) {
  return (graph::is_elementwise(node->op) || node->op == Op::Reduce) && !runs_on_host(node, traits);
}

RowShape rows_of(const Tensors& region) {
  const auto fold = std::ranges::find(region, Op::Reduce, [](const Tensor& x) { return x->op; });
  return RowShape::of(fold != region.end() ? *fold : region[0]);
}

std::vector<Tensors> schedule_regions(const graph::Graph& graph, bool updates_last,
                                      const Traits& traits) {
  Tensors nodes;
  for (const Tensors& entry : compile::schedule(graph, updates_last))
    std::ranges::copy_if(entry, std::back_inserter(nodes), computes);
  graph::NodeMap<int> uses;
  for (const Tensor& node : nodes) {
    for (const Tensor& input : node->inputs) ++uses[key(under_views(input))];
  }
  for (const Tensor& result : graph.results) ++uses[key(under_views(result))];

  // Maps each node that only feeds a Reduce to that Reduce.
  graph::NodeMap<Tensor> folds;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const bool is_fold = (*node)->op == Op::Reduce;
    if (!is_fold && !folds.contains(key(*node))) continue;
    for (const Tensor& input : (*node)->inputs) {
      if (graph::is_elementwise(input->op) && uses.at(key(input)) == 1)
        folds.emplace(key(input), is_fold ? *node : folds.at(key(*node)));
    }
  }

  std::vector<Tensors> entries;
  for (auto next = nodes.begin(); next != nodes.end();) {
    OpenRegion region(uses, folds, traits);
    while (next != nodes.end() && runs_in_region(*next, traits) && region.try_to_add(*next)) ++next;
    entries.push_back(region.nodes().empty() ? Tensors{*next++} : region.nodes());
  }
  return entries;
}

}  // namespace steppe::gpu
