#include "compile/quantised/stored_products.h"

#include <algorithm>

#include "compile/forms/arranging.h"
#include "compile/quantised/dequantising.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"
#include "graph/primitives/windows.h"

namespace steppe::compile {
namespace {

// With up to so many rows, a product is bound by memory. This and the limits below are estimates.
constexpr std::int64_t kRowsThatWait = 16;
// For weights that are not one matrix, and so become several products.
constexpr std::int64_t kMostParts = 128, kLeastWeightsInAPart = 4096;
// The largest product of two bytes, and the integer up to which float32 is exact.
constexpr std::int64_t kLargestTerm = 255 * 255, kExactInFloat32 = 1 << 24;

// The bytes that a value was widened from, under the same views, or an empty Tensor.
Tensor bytes_behind(const Tensor& x, int depth = 0) {
  constexpr int kDeepest = 12;
  if (is_byte(x.dtype())) return x;
  if (depth > kDeepest || (x->op != graph::Op::Cast && !graph::is_view(x->op))) return {};
  Tensor bytes = bytes_behind(x->inputs[0], depth + 1);
  if (!bytes) return {};
  if (x->op != graph::Op::Cast) return graph::record_like(x, {bytes});
  return keeps_bytes(x, bytes.dtype()) ? bytes : Tensor();
}

// The kernels take signed rows. So 128 is subtracted from unsigned rows, and an extra row of ones
// gives the weights' column sums, to add that back.
Tensor multiply_bytes(const Tensor& rows, const graph::QuantisedDot& weights) {
  if (rows.dtype() == DType::Int8) return weights.record(rows);
  const std::int64_t depth = rows.shape().back(), count = rows.size() / depth;
  const Tensor flat = prim::reshape(rows, {count, depth});
  const Tensor shifted =
      prim::bitcast(prim::apply(graph::Op::Xor, {flat, prim::full_like(flat, 128)}), DType::Int8);
  const Tensor sums =
      weights.record(prim::concat({shifted, prim::full({DType::Int8, {1, depth}}, 1)}, 0));
  const Tensor own = prim::slice_axis(sums, 0, 0, count),
               ones = prim::slice_axis(sums, 0, count, 1);
  return prim::add(own, prim::broadcast(prim::mul(ones, prim::full_like(ones, 128)), own.shape()));
}

// The Turns of the first Concat that the weights come from through element-wise ops.
std::optional<MatrixWalk::Turns> turns_behind(const MatrixWalk& walk, int depth = 0) {
  constexpr int kDeepest = 8;
  const Tensor& node = walk.tensor();
  if (!graph::is_elementwise(node->op) || depth == kDeepest) return walk.turns();
  for (std::size_t i = 0; i < node->inputs.size(); ++i) {
    if (const auto turns = turns_behind(walk.into_operand(i), depth + 1)) return turns;
  }
  return std::nullopt;
}

// Each block of `high` times `low` positions along the axis is transposed.
Tensor with_digits_swapped(const Tensor& x, int axis, std::int64_t high, std::int64_t low) {
  const std::int64_t after = graph::product_of(x.shape(), axis + 1, x.rank());
  const Tensor blocks = prim::reshape(x, {x.size() / (high * low * after), high, low, after});
  return prim::reshape(prim::transpose(blocks, {0, 2, 1, 3}), x.shape());
}

// (M..., K...) times (K..., N...), of which the second is taken for the weights.
class WeightedProduct {
 public:
  WeightedProduct(Tensor rows, Tensor weights, int contracted, DType dtype, Nest& nest)
      : rows_(std::move(rows)),
        weights_(std::move(weights)),
        contracted_(contracted),
        dtype_(dtype),
        nest_(nest),
        row_axes_(graph::part_of(rows_.shape(), 0, rows_.rank() - contracted)) {}

  Tensor as_stored() const {
    const MatrixWalk walk({weights_, &nest_}, contracted_);
    if (Tensor product = with_halves_paired(walk)) return product;
    if (const auto found = dequantising_of(walk))
      return is_worth_it(*found, /*spares_a_copy=*/false) ? multiply(*found) : Tensor();
    Tensor product = weights_.rank() > contracted_ + 1 ? in_parts(contracted_) : Tensor();
    return product || contracted_ < 2 ? product : in_parts(0);
  }

 private:
  bool is_worth_it(const Dequantising& found, bool spares_a_copy) const {
    // Shorter lines leave the kernels' vectors empty, which only a small matrix can afford.
    constexpr std::int64_t kLeastWeights = 64, kShortLine = 32, kSmall = 32768;
    const auto& sides = found.codes.matrix.sides;
    const auto& line = std::ranges::min(sides, {}, &StridedMatrix::Side::stride);
    if (weights_.size() < kLeastWeights || line.stride != 1 ||
        (line.length < kShortLine && weights_.size() > kSmall))
      return false;
    if (is_byte(found.code_dtype())) return true;
    const bool waits = element_count(row_axes_) <= kRowsThatWait && weights_.size() > kSmall;
    if (found.code_dtype() == weights_.dtype() && !is_half(found.codes.format.rounded_to))
      return spares_a_copy && waits;
    // Widening is always left to the kernel. Narrowing is not for a loop or many rows: they gain
    // from the smaller copy, and may have faster kernels for it.
    return (weights_.dtype() == DType::Float32 && is_half(found.code_dtype())) ||
           (waits && !nest_.repeats_within(found.codes.matrix.source.nest));
  }

  Tensor multiply(const Dequantising& found) const {
    const std::int64_t depth = graph::product_of(weights_.shape(), 0, contracted_);
    const bool are_integers = is_byte(found.code_dtype()) && !found.is_scaled();
    const Tensor bytes = are_integers ? bytes_behind(rows_) : Tensor();
    const auto flat = [&](const Tensor& x) {
      return prim::reshape(x, graph::joined(row_axes_, Shape{depth}));
    };
    Tensor product;
    if (bytes && !found.is_packed() &&
        (dtype_ == DType::Int32 || depth * kLargestTerm <= INT32_MAX)) {
      product = multiply_bytes(flat(bytes), found.operands_in(nest_));
    } else if (dtype_ == DType::Float32 ||
               (bytes && found.is_packed() && depth * 255 * 15 <= kExactInFloat32 &&
                size_of(dtype_) >= 4 && !is_unsigned(dtype_))) {
      const Tensor floats = prim::cast(bytes ? bytes : rows_, DType::Float32);
      const Tensor sums = found.operands_in(nest_).record(with_outer(flat(floats), found, 0));
      product = with_outer(sums, found, 1);
    } else {
      return {};
    }
    const Shape shape = graph::joined(row_axes_, graph::part_of(weights_.shape(), contracted_));
    return prim::cast(prim::reshape(product, shape), dtype_);
  }

  // Applies the outer factor: to the rows if it varies along the depth (side 0), else to the
  // result.
  Tensor with_outer(const Tensor& x, const Dequantising& found, int side) const {
    if (!found.outer || (found.outer->factors.sides[0].length > 1) != (side == 0)) return x;
    const StridedMatrix& matrix = found.outer->factors;
    const Tensor factors = nest_.bring_in({matrix.view(), matrix.source.nest});
    return prim::apply(found.outer->op,
                       {x, prim::broadcast(prim::reshape(factors, {factors.size()}), x.shape())});
  }

  // A block may have the low nibbles of its bytes first and then the high ones. The product then
  // takes them as they are stored, and its rows or its results are put in that order instead.
  Tensor with_halves_paired(const MatrixWalk& walk) const {
    const std::optional<MatrixWalk::Turns> turns = turns_behind(walk);
    if (!turns || turns->run == 1 || walk.length(turns->side) % (2 * turns->run) != 0) return {};
    const Shape shape = graph::joined(row_axes_, graph::part_of(weights_.shape(), contracted_));
    const Tensor rows = prim::reshape(rows_, graph::joined(row_axes_, Shape{walk.length(0)}));
    const Tensor matrix = prim::reshape(weights_, {walk.length(0), walk.length(1)});
    const WeightedProduct paired(
        turns->side == 0 ? with_digits_swapped(rows, rows.rank() - 1, 2, turns->run) : rows,
        with_digits_swapped(matrix, turns->side, 2, turns->run), 1, dtype_, nest_);
    const auto found = dequantising_of(MatrixWalk({paired.weights_, &nest_}, 1));
    if (!found || !found->is_packed() || !paired.is_worth_it(*found, /*spares_a_copy=*/false))
      return {};
    Tensor product = paired.multiply(*found);
    if (product && turns->side == 1)
      product = with_digits_swapped(product, product.rank() - 1, turns->run, 2);
    return product ? prim::reshape(product, shape) : product;
  }

  // Weights stored as (heads, depth, columns) are no matrix, but each head's are.
  Tensor in_parts(int axis) const {
    const std::int64_t count = weights_.shape()[axis];
    if (count < 2 || count > kMostParts || weights_.size() < count * kLeastWeightsInAPart)
      return {};
    const int row_axes = static_cast<int>(row_axes_.size());
    Tensors products;
    for (std::int64_t i = 0; i < count; ++i) {
      const WeightedProduct part(axis == 0 ? prim::slice_axis(rows_, row_axes, i, 1) : rows_,
                                 prim::slice_axis(weights_, axis, i, 1), contracted_, dtype_,
                                 nest_);
      const auto found = dequantising_of(MatrixWalk({part.weights_, &nest_}, contracted_));
      if (!found || !part.is_worth_it(*found, /*spares_a_copy=*/true) ||
          !products.emplace_back(part.multiply(*found)))
        return {};
    }
    if (axis > 0) return prim::concat(products, row_axes);
    for (std::int64_t i = 1; i < count; ++i) products[0] = prim::add(products[0], products[i]);
    return products[0];
  }

  Tensor rows_, weights_;
  int contracted_;
  DType dtype_;
  Nest& nest_;
  Shape row_axes_;
};

// A batch of quantised matrices, such as a model's experts, gives a product for each.
Tensor multiply_each_as_stored(const Tensor& dot, Nest& nest) {
  const graph::DotAxes axes(*graph::key(dot));
  if (axes.batch > kMostParts || axes.k * axes.n < kLeastWeightsInAPart) return {};
  const auto item = [&](const Tensor& batch, std::int64_t i) {
    const Shape own = graph::part_of(batch.shape(), axes.batch_axes);
    const Tensor all = prim::reshape(batch, graph::joined(Shape{axes.batch}, own));
    return prim::reshape(prim::slice_axis(all, 0, i, 1), own);
  };
  if (!comes_from_bytes({dot->inputs[1], &nest})) return {};
  Tensors products;
  for (std::int64_t i = 0; i < axes.batch; ++i) {
    const Tensor product = WeightedProduct(item(dot->inputs[0], i), item(dot->inputs[1], i),
                                           axes.k_axes, dot.dtype(), nest)
                               .as_stored();
    if (!product) return {};
    products.push_back(prim::reshape(product, {1, axes.m, axes.n}));
  }
  return prim::reshape(prim::concat(products, 0), dot.shape());
}

}  // namespace

bool comes_from_bytes(const Nested& weights, int depth) {
  constexpr int kDeepest = 10;
  const Nested value = weights.outermost();
  const graph::Op op = value.tensor->op;
  if (is_byte(value.tensor.dtype())) return true;
  if (depth == kDeepest ||
      !(graph::is_elementwise(op) || graph::is_view(op) || op == graph::Op::Concat))
    return false;
  for (std::size_t i = 0; i < std::min<std::size_t>(value.tensor->inputs.size(), 2); ++i) {
    if (comes_from_bytes(value.input(i), depth + 1)) return true;
  }
  return false;
}

Tensor multiply_as_stored(const Tensor& dot, Nest& nest) {
  if (dot->inputs.size() != 2 || dot->attributes.fold != graph::Op::Identity || dot.size() == 0 ||
      dot->inputs[0].size() == 0 || std::ranges::any_of(dot->inputs, graph::shows_windows))
    return {};
  if (dot->attributes.batch > 0) return multiply_each_as_stored(dot, nest);
  const graph::DotAxes axes(*graph::key(dot));
  const Tensor &a = dot->inputs[0], &b = dot->inputs[1];
  // A large left operand is more often a batch of data than weights, unless it meets a few vectors.
  constexpr std::int64_t kLeastSide = 64;
  if (axes.n <= kRowsThatWait && std::min(axes.m, axes.k) >= kLeastSide &&
      graph::is_elementwise(MatrixWalk({a, &nest}, axes.m_axes).tensor()->op)) {
    const WeightedProduct turned(graph::swap_groups(b, 0, axes.k_axes),
                                 graph::swap_groups(a, 0, axes.m_axes), axes.k_axes, dot.dtype(),
                                 nest);
    if (const Tensor product = turned.as_stored())
      return graph::swap_groups(product, 0, axes.n_axes);
  }
  return WeightedProduct(a, b, axes.k_axes, dot.dtype(), nest).as_stored();
}

Tensor integer_sums_behind(const Tensor& cast) {
  const Tensor& floats = cast->inputs[0];
  if (cast.dtype() != DType::Int32 || floats->op != graph::Op::Cast) return {};
  const Tensor& sums = floats->inputs[0];
  const Tensor& dot = under_reshapes(sums);
  if (!graph::is_quantised_dot(*graph::key(dot)) || dot.dtype() != DType::Int32) return {};
  const std::int64_t largest_term = dot->inputs[1].dtype() == DType::Int8 ? 128 * 128 : 128 * 255;
  const bool is_exact = floats.dtype() == DType::Float64 ||
                        (floats.dtype() == DType::Float32 &&
                         dot->inputs[0].shape().back() * largest_term <= kExactInFloat32);
  return is_exact ? sums : Tensor();
}

}  // namespace steppe::compile
