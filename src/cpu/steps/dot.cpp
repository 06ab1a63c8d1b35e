// Lays a Dot out as matrix products.
#include "graph/primitives/dot.h"

#include <algorithm>
#include <numeric>

#include "compile/tiling.h"
#include "cpu/steps/chain.h"
#include "cpu/steps/kernel.h"
#include "cpu/steps/matrix_place.h"
#include "cpu/steps/packed_copy.h"
#include "cpu/steps/product_step.h"
#include "cpu/steps/runs.h"
#include "cpu/steps/small_products.h"
#include "cpu/steps/stored/stored_products.h"
#include "graph/message.h"
#include "graph/primitives/quantised_dot.h"
#include "graph/traverse.h"

namespace steppe::cpu {
namespace {

using graph::DotAxes;
using graph::message;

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

// If the batch is the innermost axis, the matrices are copied apart together. Each alone would be
// read an element at a time.
Place one_after_another(Builder& builder, const Place& matrices) {
  const Shape &shape = matrices.shape(), &strides = matrices.strides();
  const auto is_adjacent = [&](std::size_t axis) { return shape[axis] > 1 && strides[axis] == 1; };
  const std::size_t rows = shape.size() - 2;
  bool lies_along_batch = false;
  for (std::size_t axis = 0; axis < rows; ++axis)
    lies_along_batch = lies_along_batch || is_adjacent(axis);
  const bool copies = lies_along_batch && !is_adjacent(rows) && !is_adjacent(rows + 1) &&
                      matrices.layout.distinct_elements() == element_count(shape);
  if (!copies) return matrices;
  return strides[rows] < strides.back() ? transposed(in_c_order(builder, transposed(matrices)))
                                        : in_c_order(builder, matrices);
}

Place matrix_in_runs(const Place& place, const DotAxes& axes, const OperandInRuns& runs) {
  return place.with(
      {graph::joined(graph::part_of(place.shape(), 0, axes.batch_axes), Shape{axes.m, axes.k}),
       graph::joined(graph::part_of(place.layout.strides, 0, axes.batch_axes),
                     Shape{runs.rows.stride, runs.depth.stride}),
       place.layout.offset});
}

// A product of matrices in the dtype that it is summed in, by small_products.h.
Place emit_untiled(Builder& builder, const graph::Node& node, const Place& a, const Place& b,
                   const std::vector<Place>& inputs, const Sink* sink) {
  const DotAxes axes(node);
  const DType given = node.spec.dtype;
  const DType dtype = size_of(given) >= 4 ? given : is_float(given) ? DType::Float32 : DType::Int32;
  const bool has_addend = inputs.size() == 3;
  Place result = dense_destination(builder, {dtype, node.spec.shape},
                                   dtype == given && !has_addend ? sink : nullptr);
  const Place out = as_matrix(result, axes.batch_axes, axes.m, axes.n).value();
  const Place left = as_dtype(builder, a, dtype), right = as_dtype(builder, b, dtype);
  if (multiplies_side_by_side(a, b)) {
    emit_products_side_by_side(builder, left, right, out);
  } else {
    // One column is as good as one row, and vectors then run along it.
    const auto dense = [&](const Place& matrix) {
      return in_c_order(builder, axes.n == 1 ? transposed(matrix) : matrix);
    };
    const Place first = dense(axes.n == 1 ? right : left),
                second = dense(axes.n == 1 ? left : right);
    emit_integer_products(builder, first, second, dense(out));
  }
  if (has_addend) emit_add(builder, as_dtype(builder, inputs[2], dtype), result);
  return as_dtype(builder, result, given);
}

// A few columns leave lanes empty, and a deep product repays transposing its result. This is the
// gradient of a narrow layer's weights.
bool fills_lanes_if_transposed(const Place& a, const Place& b) {
  constexpr std::int64_t kLeastDepth = 64;
  const std::int64_t lanes = product_kernels(b.dtype)->lanes, columns = columns_of(b);
  return columns > 1 && 4 * columns <= 3 * lanes && strides_of(a).row == 1 &&
         rows_of(a) >= 2 * lanes && rows_of(b) >= kLeastDepth;
}

// Packing a right operand that lies by columns transposes all of it. In the transposed product it
// is the left operand and is read in place, and only `a` and the result are transposed. This is the
// gradient of a layer's input, or a tied embedding, at a small or middling batch.
bool moves_less_if_transposed(Builder& builder, const Place& a, const Place& b) {
  // Transposing an element takes as long as so many multiply-adds. Fitted on Zen 5, where products
  // of 9 to 64 rows then ran 1.3 to 2 times as fast, and those of 256 rows would have lost.
  constexpr double kTransposing = 20;
  // With a smaller b, the further step that puts the result in order takes what is gained.
  constexpr std::int64_t kLeastElements = 16384;
  const Strides strides = strides_of(b);
  if (strides.row != 1 || strides.column == 1 || is_half(b.dtype) || rows_of(a) < 2 ||
      rows_of(b) * columns_of(b) < kLeastElements)
    return false;
  const std::int64_t lanes = product_kernels(b.dtype)->lanes;
  const std::int64_t padded_rows = (rows_of(a) + lanes - 1) / lanes * lanes;
  // The costs are for each element of b. The result is also written and read once more.
  const auto rows = static_cast<double>(rows_of(a));
  const double moved =
      2 * rows / static_cast<double>(rows_of(b)) + rows / static_cast<double>(columns_of(b));
  return static_cast<double>(padded_rows) + kTransposing * moved < rows + kTransposing &&
         columns_of(b) >= rows_of(a) && !is_worth_streaming(builder, a, b) &&
         loop_to_pack_for(builder, b, /*could_stream=*/false) == 0;
}

// Windows of 16-bit floats as windows over a float32 copy of the memory that they cover, which is
// far smaller than they are. Nothing if much of that memory lies between them.
std::optional<Place> widened_in_place(Builder& builder, const Place& place) {
  std::int64_t before = 0, span = 1;
  for (std::size_t axis = 0; axis < place.shape().size(); ++axis) {
    const std::int64_t reach = (place.shape()[axis] - 1) * place.strides()[axis];
    before += std::max<std::int64_t>(-reach, 0);
    span += std::abs(reach);
  }
  if (2 * span > element_count(place.shape())) return std::nullopt;
  const Place copy =
      as_dtype(builder, place.with({{span}, {1}, place.layout.offset - before}), DType::Float32);
  return copy.with({place.shape(), place.strides(), before});
}

}  // namespace

Place emit_dot(Builder& builder, const graph::Node& node, const std::vector<Place>& inputs,
               const Sink* sink) {
  if (graph::is_quantised_dot(node)) return emit_quantised_dot(builder, node, inputs, sink);
  const DotAxes axes(node);
  // Windows are read in place, in runs. That needs a to stay the left operand, and so a result in C
  // order.
  std::optional<OperandInRuns> a_runs;
  Place a = inputs[0];
  if (is_float(a.dtype) && product_kernels(a.dtype)->depth_per_lane == 1 && axes.n > 1 &&
      (sink == nullptr || sink->place.layout.is_c_order()) &&
      !as_matrix(a, axes.batch_axes, axes.m, axes.k)) {
    a_runs = find_runs(a.layout, axes.batch_axes, axes.batch_axes + axes.m_axes,
                       product_kernels(a.dtype)->lane_bytes);
    if (a_runs && is_half(a.dtype)) a = widened_in_place(builder, a).value_or(a);
    if (is_half(a.dtype)) a_runs.reset();
  }
  a = a_runs ? matrix_in_runs(a, axes, *a_runs)
             : to_matrix(builder, a, axes.batch_axes, axes.m_axes);
  Place b = to_matrix(builder, inputs[1], axes.batch_axes, axes.k_axes);
  if (!a_runs && (!is_float(a.dtype) || multiplies_side_by_side(a, b)))
    return emit_untiled(builder, node, a, b, inputs, sink);
  if (!a_runs) a = one_after_another(builder, a);
  b = one_after_another(builder, b);

  // Vectors run along the result's adjacent elements. Where those are down its columns, the
  // transposed product is computed instead, as it is for one column that `a` lies along.
  const auto result_matrix = [&](const Place& place) {
    return as_matrix(place, axes.batch_axes, axes.m, axes.n);
  };
  const auto has_adjacent_columns = [](const Place& matrix) {
    return strides_of(matrix).column == 1;
  };
  std::optional<Place> out = sink != nullptr ? result_matrix(sink->place) : std::nullopt;
  const bool turns =
      !a_runs && (fills_lanes_if_transposed(a, b) || moves_less_if_transposed(builder, a, b));
  const bool delivers =
      out && (has_adjacent_columns(transposed(*out)) || (!turns && has_adjacent_columns(*out)));
  Place result = delivers ? sink->place : builder.allocate(node.spec);
  if (turns && !delivers) {
    const Place by_columns = transposed(as_matrix(result, axes.batch_axes, axes.n, axes.m).value());
    result.layout = by_columns.layout.reshaped(node.spec.shape).value();
  }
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
  // A shallow product that adds to a loop's sum is better collected over steps than streamed.
  const bool is_collected = accumulates && axes.k < 2 * compile::kDepthToCollect;
  if (!a_runs && !is_collected && is_worth_streaming(builder, a, b)) {
    emit_streamed_product(builder, {a, {b}, addend, *out}, text);
  } else {
    emit_product_step(builder, {a, b, addend, *out, accumulates, a_runs}, text);
  }
  return sink == nullptr ? in_c_order(builder, result) : result;
}

}  // namespace steppe::cpu
