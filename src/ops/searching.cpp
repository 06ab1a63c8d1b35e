#include "steppe/searching.h"

#include <algorithm>
#include <bit>

#include "graph/read_in_trace.h"
#include "ops/common.h"
#include "steppe/control.h"
#include "steppe/creation.h"
#include "steppe/indexing.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/reduction.h"

namespace steppe {

using namespace ops;

namespace {

Tensor sorts_before(const Operand& a, const Operand& b) {
  return less(a, b) | (isnan(b.tensor()) & ~isnan(a.tensor()));
}

// The stable order of a matrix's rows, with the first column counting most.
Tensor row_order(const Tensor& table) {
  if (table.shape()[1] == 1) return argsort(ravel(table));
  Tensor unsorted = prim::iota(DType::Int64, table.shape()[0]);
  if (table.size() == 0) return unsorted;
  const auto sort_by = [](const Tensors& order, const Tensors& column) {
    return ScanResult{{take(order[0], argsort(take(column[0], order[0])))}, {}};
  };
  return scan(sort_by, {unsorted}, {transpose(table)}, {.reverse = true}).carry[0];
}

// Numbers the runs of equal rows in a matrix from 0, and gives each row's number.
Tensor run_numbers(const Tensor& table, bool equal_nan) {
  const std::int64_t rows = table.shape()[0];
  if (rows == 0) return zeros({0}, DType::Int64);
  const Tensor earlier = prim::slice_axis(table, 0, 0, rows - 1);
  const Tensor later = prim::slice_axis(table, 0, std::min<std::int64_t>(1, rows - 1), rows - 1);
  Tensor differs = not_equal(earlier, later);
  if (equal_nan) differs = differs & ~(isnan(earlier) & isnan(later));
  return pad(cumsum(any(differs, 1)), {{1, 0}});
}

std::int64_t count_runs(const Tensor& runs, const Tensor& x) {
  if (runs.size() == 0) return 0;
  if (runs.is_symbolic() && !graph::can_read_shape_in_trace(runs)) {
    fail<TraceError>("the result's shape depends on the values in a traced ", x.spec(),
                     ", which are not known: give size");
  }
  return max(runs).item<std::int64_t>() + 1;
}

}  // namespace

Tensor searchsorted(const Tensor& sorted, const Operand& values, bool right) {
  const OpName name("searchsorted");
  if (sorted.rank() != 1) fail<ShapeError>("searches a vector, not shape ", sorted.shape());
  const std::int64_t length = sorted.size();
  // A binary search, which finds one bit of every position at a time.
  Tensor passed = zeros(values.shape(), DType::Int64);
  for (auto step = std::bit_floor(static_cast<std::uint64_t>(length)); step > 0; step /= 2) {
    const Tensor further = minimum(passed + step, length);
    const Tensor probe = take(sorted, further - 1);
    passed =
        where(right ? ~sorts_before(values, probe) : sorts_before(probe, values), further, passed);
  }
  return passed;
}

Tensor digitize(const Operand& x, const Tensor& edges, bool right) {
  const OpName name("digitize");
  if (edges.rank() != 1) fail<ShapeError>("the edges must be a vector, not shape ", edges.shape());
  if (edges.size() < 2) return searchsorted(edges, x, !right);
  const Tensor descending = greater(getitem(edges, {0}), getitem(edges, {-1}));
  const Tensor bins = searchsorted(where(descending, flip(edges), edges), x, !right);
  return where(descending, edges.size() - bins, bins);
}

Tensor isin(const Operand& x, const Tensor& candidates) {
  const OpName name("isin");
  if (candidates.size() == 0) return zeros(x.shape(), DType::Bool);
  const Tensor sorted = sort(ravel(candidates));
  return equal(take(sorted, minimum(searchsorted(sorted, x), sorted.size() - 1)), x);
}

Tensor argpartition(const Tensor& x, std::int64_t kth, std::optional<int> axis) {
  const OpName name("argpartition");
  const auto [source, along] = axis_or_flat(x, axis);
  const std::int64_t length = source.shape()[along];
  if (kth < -length || kth >= length) {
    fail<ValueError>("kth is ", kth, ", but the axis has length ", length);
  }
  return argsort(source, along);
}

Tensors unravel_index(const Tensor& positions, const Shape& shape) {
  const OpName name("unravel_index");
  if (checked(shape).empty()) return {};
  const Tensor given = astype(as_indices(positions), DType::Int64);
  // Looking the first coordinate up checks the range, and the others follow from it.
  std::int64_t stride = element_count(lengths(shape, 1));
  Tensors coordinates{prim::gather(prim::iota(DType::Int64, stride > 0 ? shape[0] : 0),
                                   floor_divide(given, stride), indexing(0, false))};
  const Tensor rest = given - coordinates[0] * stride;
  for (const std::int64_t length : lengths(shape, 1)) {
    stride /= std::max<std::int64_t>(length, 1);
    coordinates.push_back(floor_divide(rest, stride) % length);
  }
  return coordinates;
}

Unique unique(const Tensor& x, const UniqueOptions& options) {
  const OpName name("unique");
  if (options.size && *options.size < 0) fail<ValueError>("size is negative: ", *options.size);
  const auto [source, along] = axis_or_flat(x, options.axis);
  const Tensor slices = moveaxis(source, {along}, {0});
  const std::int64_t length = slices.shape()[0];
  const Tensor table = prim::reshape(slices, {length, element_count(lengths(slices.shape(), 1))});
  const Tensor order = row_order(table);
  const Tensor runs = run_numbers(take(table, order, 0), options.equal_nan);
  const std::int64_t count = options.size ? *options.size : count_runs(runs, x);

  const Tensor counts =
      prim::slice_axis(bincount(runs, {}, 0, std::max(count, length)), 0, 0, count);
  Tensor index = zeros({count}, DType::Int64);
  Tensor values = full(with_length(slices.shape(), 0, count), options.fill_value, x.dtype());
  if (length > 0) {
    const Tensor present = greater(counts, 0);
    index = take(order, where(present, cumsum(counts) - counts, 0));
    values = where(along_axis(present, 0, slices.rank()), take(slices, index, 0), values);
  }
  const Tensor inverse = scatter(expand_dims(order, {1}), runs, {length});
  return {moveaxis(values, {0}, {along}), index,
          options.axis ? inverse : prim::reshape(inverse, x.shape()), counts};
}

}  // namespace steppe
