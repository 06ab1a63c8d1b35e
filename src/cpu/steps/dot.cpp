// Lays a Dot out as matrix products, and decides what to pack, and when.
#include "graph/primitives/dot.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "cpu/loops.h"
#include "cpu/steps/chain.h"
#include "cpu/steps/kernel.h"
#include "cpu/steps/matrix_product.h"
#include "graph/message.h"
#include "graph/traverse.h"

namespace steppe::cpu {
namespace {

using graph::DotAxes;
using graph::message;
using runtime::Range;

constexpr double kFlopsPerCycle = 32;
// A product that adds to a loop's sum reads and writes all of that sum. With less depth than this,
// its operands are collected over several steps and multiplied together.
constexpr std::int64_t kDepthToCollect = 96;
// With this many rows, packing costs so little that a lasting copy is not worth its memory.
constexpr std::int64_t kRowsToPackAnew = 384;
// A shorter row of results is better kept in registers.
constexpr std::int64_t kVectorsToStream = 8;

// From here on, a matrix is a place of shape (batch axes..., rows, columns).
std::int64_t rows_of(const Place& matrix) { return matrix.shape().end()[-2]; }
std::int64_t columns_of(const Place& matrix) { return matrix.shape().back(); }
Strides strides_of(const Place& matrix) {
  return {matrix.layout.strides.end()[-2],
          columns_of(matrix) == 1 ? 1 : matrix.layout.strides.back()};
}

Place transposed(Place matrix) {
  std::swap(matrix.layout.shape.end()[-2], matrix.layout.shape.back());
  std::swap(matrix.layout.strides.end()[-2], matrix.layout.strides.back());
  return matrix;
}

std::optional<Place> as_matrix(const Place& place, int batch_axes, std::int64_t rows,
                               std::int64_t columns) {
  const auto layout = place.layout.reshaped(
      graph::joined(graph::part_of(place.shape(), 0, batch_axes), Shape{rows, columns}));
  return layout ? std::optional(place.with(*layout)) : std::nullopt;
}

// How many adjacent elements the axes from `first` up to `end` finish with.
std::int64_t adjacent_run(const graph::Layout& layout, int first, int end) {
  std::int64_t run = 1;
  while (end-- > first && (layout.shape[end] == 1 || layout.strides[end] == run)) {
    run *= layout.shape[end];
  }
  return run;
}

// Copies the operand if its axes cannot be joined, keeping its adjacent elements adjacent.
Place to_matrix(Builder& builder, const Place& place, int batch_axes, int row_axes) {
  const int split = batch_axes + row_axes;
  const std::int64_t rows = graph::product_of(place.shape(), batch_axes, split);
  const std::int64_t columns = graph::product_of(place.shape(), split, place.shape().size());
  if (auto matrix = as_matrix(place, batch_axes, rows, columns)) return *matrix;
  std::vector<int> order(place.shape().size());
  std::iota(order.begin(), order.end(), 0);
  if (adjacent_run(place.layout, batch_axes, split) >
      adjacent_run(place.layout, split, static_cast<int>(order.size()))) {
    std::rotate(order.begin() + batch_axes, order.begin() + split, order.end());
  }
  Place copy = in_c_order(builder, place.with(place.layout.transposed(order)));
  copy.layout = copy.layout.transposed(graph::inverse_order(order));
  return as_matrix(copy, batch_axes, rows, columns).value();
}

// A loop whose steps fill a packed operand in turn, `steps` of them for each product.
struct Collecting {
  int counter = 0;
  std::int64_t steps = 1;
  std::int64_t length = 1;
};

// A packed copy of a matrix with no batch. It belongs to the loop at `loop_depth`: it is made once
// before that loop or, when collecting, a part in each of its steps.
Place packed_copy(Builder& builder, const Place& matrix, const std::vector<Panel>& panels,
                  int loop_depth, const Collecting& collecting) {
  const Strides strides = strides_of(matrix);
  const std::int64_t rows = rows_of(matrix);
  graph::Encoding identity{matrix.buffer,        static_cast<std::int64_t>(matrix.value),
                           matrix.layout.offset, rows,
                           strides.row,          strides.column,
                           collecting.steps};
  for (const Panel& panel : panels) identity.insert(identity.end(), {panel.columns, panel.width});
  Place& copy = builder.scope(loop_depth).copies[identity];
  if (copy.buffer >= 0) return copy;

  const ProductKernels* kernels = product_kernels(matrix.dtype);
  const std::int64_t lane_rows = (rows + kernels->depth_per_lane - 1) / kernels->depth_per_lane;
  const std::int64_t depth = lane_rows * collecting.steps;
  copy = builder.allocate_at(loop_depth - 1,
                             {kernels->lane_bytes == 4 ? DType::Float32 : DType::Float64,
                              {depth, panels.back().first_column + panels.back().width}});
  const int at = collecting.steps > 1 ? loop_depth : loop_depth - 1;
  const int parts = std::min(builder.parts_at(at, static_cast<double>(matrix.spec().bytes()) / 16),
                             static_cast<int>(panels.size()));

  auto step = make_step([=, from = builder.use(matrix),
                         to = builder.use(copy, copy.spec().bytes() / collecting.steps)](
                            const Frame& frame) {
    const std::int64_t first_row =
        collecting.steps > 1 ? frame.slot(collecting.counter).count % collecting.steps * lane_rows
                             : 0;
    runtime::parallel(parts, [&](int part) {
      const Range share = runtime::share_of(static_cast<std::int64_t>(panels.size()), part, parts);
      for (std::int64_t i = share.begin; i < share.end; ++i) {
        const Panel& panel = panels[i];
        kernels->pack({frame[from] + panel.first_column * strides.column * kernels->element_bytes,
                       rows, panel.columns, strides.row, strides.column},
                      frame[to] + (panel.first_column * depth + first_row * panel.width) *
                                      kernels->lane_bytes,
                      panel.width);
      }
    });
  });
  builder.emit_at(at, std::move(step),
                  message(collecting.steps > 1 ? "collect " : "pack ", to_string(matrix), " -> ",
                          to_string(copy), threads_note(parts)));
  return copy;
}

class ProductStep final : public Step {
 public:
  ProductStep(Builder& builder, Place a, Place b, const std::optional<Place>& addend,
              const Place& out, bool accumulates)
      : batch_(graph::part_of(out.shape(), 0, out.shape().size() - 2)),
        count_(element_count(batch_)) {
    product_ = {product_kernels(a.dtype),
                rows_of(a),
                columns_of(a),
                {},
                strides_of(a),
                strides_of(b),
                addend ? strides_of(*addend) : Strides{},
                strides_of(out)};
    const FoldKernels* folds = fold_kernels(a.dtype);
    if (folds != nullptr && columns_of(b) == 1 && product_.depth >= folds->lanes &&
        product_.a.column == 1 && product_.b.row == 1 && product_.out.row == 1 &&
        (!addend || product_.addend.row == 1)) {
      product_.multiply_column = folds->multiply_column;
    } else if (accumulates && count_ == 1) {
      plan_collecting(builder);
    }
    if (folds != nullptr && product_.rows == 1 && product_.depth > 0 && product_.b.column == 1 &&
        columns_of(b) >= kVectorsToStream * folds->lanes) {
      product_.multiply_row = folds->multiply_row;
    }
    divide(builder, columns_of(b));
    if (collecting_.steps > 1) {
      collect(builder, a, b);
    } else if (const auto loop = builder.steady_loop(b); loop && count_ == 1 &&
                                                         product_.rows < kRowsToPackAnew &&
                                                         product_.multiply_column == nullptr) {
      b = packed_copy(builder, b, product_.panels, *loop, {});
      product_.b_is_packed = true;
    }
    builder.need_scratch(product_.scratch_bytes());
    const Place* places[] = {&a, &b, addend ? &*addend : nullptr, &out};
    for (int i = 0; i < 4; ++i) {
      if (places[i] == nullptr) continue;
      const Place& place = *places[i];
      operands_[i] = {collecting_.steps > 1
                          ? builder.use(place, place.spec().bytes() / collecting_.steps)
                          : builder.use(place),
                      place.layout.strides, size_of(place.dtype)};
    }
  }

  std::string note() const {
    return (collecting_.steps > 1 ? message(" every ", collecting_.steps, " steps") : "") +
           threads_note(parts_);
  }

  void run(const Frame& frame) const override {
    std::int64_t depth = product_.depth;
    if (collecting_.steps > 1) {
      const std::int64_t step = frame.slot(collecting_.counter).count;
      const std::int64_t collected = step % collecting_.steps + 1;
      if (collected < collecting_.steps && step + 1 < collecting_.length) return;
      depth = depth / collecting_.steps * collected;
    }
    runtime::parallel(parts_, [&](int part) {
      const auto share = [&](Axis axis, std::int64_t count) {
        return axis == shared_axis_ ? runtime::share_of(count, part, parts_) : Range{0, count};
      };
      const Range items = share(Axis::Batch, count_);
      for (std::int64_t item = items.begin; item < items.end; ++item) {
        product_.run({address(frame, 0, item), address(frame, 1, item), address(frame, 2, item),
                      address(frame, 3, item)},
                     share(Axis::Rows, product_.rows),
                     share(Axis::Panels, static_cast<std::int64_t>(product_.panels.size())), depth,
                     frame.scratch(part));
      }
    });
  }

 private:
  enum class Axis : std::uint8_t { Batch, Rows, Panels };
  struct Batched {
    Operand start;
    Shape strides;
    std::int64_t element_bytes = 0;
  };

  void plan_collecting(Builder& builder) {
    const Builder::Scope& loop = builder.scope(builder.depth());
    if (loop.kind != ScopeKind::Scan) return;
    const std::int64_t steps = std::clamp<std::int64_t>(
        kDepthToCollect / product_.in_lanes(product_.depth), 1, loop.length);
    collecting_ = {loop.counter, steps, loop.length};
  }

  // Threads share the larger operand out between them, and each reads all of the smaller one.
  void divide(const Builder& builder, std::int64_t columns) {
    const std::int64_t vectors = (columns + product_.kernels->lanes - 1) / product_.kernels->lanes;
    const double flops =
        2.0 * static_cast<double>(count_ * product_.rows * product_.depth * collecting_.steps) *
        static_cast<double>(vectors * product_.kernels->lanes);
    parts_ = builder.parts_for(flops / kFlopsPerCycle);
    const auto shares_evenly = [&](std::int64_t count) {
      return count % parts_ == 0 || count >= 8 * parts_;
    };
    if (shares_evenly(count_)) {
      shared_axis_ = Axis::Batch;
    } else if (product_.rows < parts_ * 4 || (columns > product_.rows && shares_evenly(vectors))) {
      shared_axis_ = Axis::Panels;
    }
    product_.panels =
        cut_panels(*product_.kernels, columns, shared_axis_ == Axis::Panels ? parts_ : 1);
  }

  void collect(Builder& builder, Place& a, Place& b) {
    // An odd number of vectors a row spreads a column over all cache sets.
    const std::int64_t lanes = product_.kernels->lanes;
    const Panel whole{0, product_.rows, ((product_.rows + lanes - 1) / lanes | 1) * lanes};
    a = packed_copy(builder, transposed(a), {whole}, builder.depth(), collecting_);
    b = packed_copy(builder, b, product_.panels, builder.depth(), collecting_);
    product_.a = {1, whole.width};
    product_.a_is_packed = product_.b_is_packed = true;
    product_.depth =
        product_.in_lanes(product_.depth) * product_.kernels->depth_per_lane * collecting_.steps;
  }

  std::byte* address(const Frame& frame, int operand, std::int64_t item) const {
    const Batched& batched = operands_[operand];
    if (batched.start.buffer < 0) return nullptr;
    std::int64_t offset = 0;
    for (std::size_t axis = batch_.size(); item != 0; item /= batch_[axis]) {
      --axis;
      offset += item % batch_[axis] * batched.strides[axis];
    }
    return frame[batched.start] + offset * batched.element_bytes;
  }

  Shape batch_;
  std::int64_t count_;
  MatrixProduct product_;
  Collecting collecting_;
  Axis shared_axis_ = Axis::Rows;
  int parts_ = 1;
  // a, b, the addend and the result.
  Batched operands_[4];
};

Place emit_plain_dot(Builder& builder, const graph::Node& node, const std::vector<Place>& inputs,
                     const Sink* sink) {
  std::vector<Place> dense;
  for (const Place& input : inputs) dense.push_back(in_c_order(builder, input));
  Place out = dense_destination(builder, node.spec, sink);
  std::vector<Operand> from;
  for (const Place& input : dense) from.push_back(builder.use(input));
  builder.count_product(DotAxes(node).flops(), inputs[0].dtype);
  builder.mark_plain("product");
  builder.emit(make_step([axes = DotAxes(node), dtype = out.dtype, from,
                          to = builder.use(out)](const Frame& frame) {
                 graph::plain_dot(dtype, axes, frame[from[0]], frame[from[1]],
                                  from.size() == 3 ? frame[from[2]] : nullptr, frame[to]);
               }),
               message("plain product ", to_string(dense[0]), " x ", to_string(dense[1]), " -> ",
                       to_string(out)));
  return out;
}

}  // namespace

Place emit_dot(Builder& builder, const graph::Node& node, const std::vector<Place>& inputs,
               const Sink* sink) {
  const DotAxes axes(node);
  if (!is_float(node.spec.dtype)) return emit_plain_dot(builder, node, inputs, sink);
  Place a = to_matrix(builder, inputs[0], axes.batch_axes, axes.m_axes);
  Place b = to_matrix(builder, inputs[1], axes.batch_axes, axes.k_axes);

  // Vectors run along the result's adjacent elements. Where those are down its columns, the
  // transposed product is computed instead, as it is for one column that `a` lies along.
  const auto result_matrix = [&](const Place& place) {
    return as_matrix(place, axes.batch_axes, axes.m, axes.n);
  };
  const auto has_adjacent_columns = [](const Place& matrix) {
    return strides_of(matrix).column == 1;
  };
  std::optional<Place> out = sink != nullptr ? result_matrix(sink->place) : std::nullopt;
  const bool delivers =
      out && (has_adjacent_columns(*out) || has_adjacent_columns(transposed(*out)));
  Place result = delivers ? sink->place : builder.allocate(node.spec);
  out = result_matrix(result).value();
  const bool swaps = !has_adjacent_columns(*out) ||
                     (axes.n == 1 && strides_of(a).row == 1 && strides_of(*out).row == 1);

  const bool accumulates = delivers && sink->accumulates();
  std::optional<Place> addend = accumulates ? out : std::nullopt;
  if (inputs.size() == 3) {
    addend = result_matrix(inputs[2]);
    if (accumulates || !addend || !has_adjacent_columns(swaps ? transposed(*addend) : *addend)) {
      (accumulates ? emit_add : emit_copy)(builder, inputs[2], result);
      addend = out;
    }
  }
  const std::string text =
      message("product ", to_string(a), " x ", to_string(b),
              addend ? message(" + b", addend->buffer) : "", " -> ", to_string(*out));
  if (swaps) {
    a = transposed(std::exchange(b, transposed(a)));
    out = transposed(*out);
    if (addend) addend = transposed(*addend);
  }
  auto step = std::make_unique<ProductStep>(builder, a, b, addend, *out, accumulates);
  const std::string note = step->note();
  builder.count_product(axes.flops(), a.dtype);
  builder.emit(std::move(step), text + note);
  return result;
}

}  // namespace steppe::cpu
