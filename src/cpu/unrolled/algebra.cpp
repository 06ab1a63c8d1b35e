#include "cpu/unrolled/algebra.h"

#include <algorithm>
#include <cmath>

#include "graph/traverse.h"

namespace steppe::cpu::unrolled {
namespace {

using graph::joined;
using graph::Op;
using graph::part_of;

// A product whose vectors run along the results, one term of the depth at a time. If there are few
// vectors, each gets several accumulators, so that no multiply-add waits for the previous one.
Elements sums_side_by_side(Lanes& lanes, DType dtype, const graph::DotAxes& axes, const Elements& a,
                           const Elements& b) {
  constexpr std::int64_t kSumsAtOnce = 8, kFewestTerms = 3;
  const std::int64_t count = axes.batch * axes.m * axes.n;
  const auto each = static_cast<std::int64_t>(lanes.at_once(count, dtype));
  Elements results, left, right;
  for (std::int64_t start = 0; start < count; start += kSumsAtOnce * each) {
    const std::int64_t vectors = std::min(kSumsAtOnce, (count - start + each - 1) / each);
    const std::int64_t parts =
        std::max<std::int64_t>(std::min(kSumsAtOnce / vectors, axes.k / kFewestTerms), 1);
    const auto filled = [&](std::int64_t v) { return std::min(each, count - start - v * each); };
    std::vector<std::vector<Value>> sums(vectors);
    for (std::int64_t k = 0; k < axes.k; ++k) {
      for (std::int64_t v = 0; v < vectors; ++v) {
        left.clear();
        right.clear();
        for (std::int64_t i = start + v * each; std::ssize(left) < filled(v); ++i) {
          const std::int64_t row = i / axes.n;
          left.push_back(a[row * axes.k + k]);
          right.push_back(b[(row / axes.m * axes.k + k) * axes.n + i % axes.n]);
        }
        const std::array in{lanes.pack(left, dtype), lanes.pack(right, dtype)};
        jit::VectorOps ops = lanes.ops(filled(v), dtype);
        if (k < parts) {
          sums[v].push_back(ops.apply(Op::Mul, dtype, in));
        } else {
          sums[v][k % parts] = ops.multiply_add(dtype, in[0], in[1], sums[v][k % parts]);
        }
      }
    }
    for (std::int64_t v = 0; v < vectors; ++v) {
      for (std::size_t i = 0; i + 1 < sums[v].size(); i += 2) {
        const std::array in{sums[v][i], sums[v][i + 1]};
        sums[v].push_back(lanes.ops(filled(v), dtype).apply(Op::Add, dtype, in));
      }
      Lanes::unpack(sums[v].back(), filled(v), dtype, results);
    }
  }
  return results;
}

// Arithmetic on rows of float64. A row of one element is broadcast.
class Rows {
 public:
  explicit Rows(Lanes& lanes) : lanes_(lanes) {}

  Elements operator()(Op op, std::vector<Elements> inputs) const {
    const std::size_t count = std::ranges::max(inputs, {}, &Elements::size).size();
    for (Elements& input : inputs) input.resize(count, Element(input[0]));
    return lanes_.map(op, DType::Float64, inputs);
  }
  static Elements number(double value) { return numbers(DType::Float64, value); }
  static std::vector<Elements> of(const Elements& matrix, std::int64_t rows) {
    std::vector<Elements> all;
    const std::size_t columns = matrix.size() / rows;
    for (std::size_t first = 0; first < matrix.size(); first += columns)
      all.push_back(part_of(matrix, first, first + columns));
    return all;
  }

 private:
  Lanes& lanes_;
};

// Gaussian elimination, which leaves the upper triangle in `a`. It pivots without branches, by
// swapping with each larger row in turn.
void eliminate(const Rows& on, std::vector<Elements>& a, std::vector<Elements>& b) {
  const std::size_t n = a.size();
  for (std::size_t k = 0; k + 1 < n; ++k) {
    std::vector<Elements> rows;
    for (std::size_t i = k; i < n; ++i) rows.push_back(joined(part_of(a[i], k), b[i]));
    Elements& top = rows[0];
    for (std::size_t i = 1; i < rows.size(); ++i) {
      const Elements is_larger =
          on(Op::Less, {on(Op::Abs, {{top[0]}}), on(Op::Abs, {{rows[i][0]}})});
      Elements larger = on(Op::Select, {is_larger, rows[i], top});
      rows[i] = on(Op::Select, {is_larger, top, rows[i]});
      top = std::move(larger);
    }
    const Elements is_zero = on(Op::Equal, {{top[0]}, Rows::number(0)});
    const Elements pivot = on(Op::Select, {is_zero, Rows::number(1), {top[0]}});
    for (std::size_t i = 0; i < rows.size(); ++i) {
      Elements& row = rows[i];
      if (i > 0) row = on(Op::Sub, {row, on(Op::Mul, {on(Op::Div, {{row[0]}, pivot}), top})});
      a[k + i] = joined(part_of(a[k + i], 0, k), part_of(row, 0, n - k));
      b[k + i] = part_of(row, n - k);
    }
  }
}

}  // namespace

Elements fold(Lanes& lanes, Op op, TensorSpec spec, Elements x, const std::vector<int>& axes) {
  for (const int axis : axes) {
    Elements odd_ones;
    for (std::int64_t& length = spec.shape[axis]; length > 1; length /= 2) {
      const auto some = [&](std::int64_t first, std::int64_t count) {
        return picked(x, graph::Layout::c_order(spec.shape).along(axis, first, count));
      };
      if (length % 2 == 1) {
        const Elements last = some(length - 1, 1);
        odd_ones = odd_ones.empty() ? last : lanes.map(op, spec.dtype, {odd_ones, last});
      }
      x = lanes.map(op, spec.dtype, {some(0, length / 2), some(length / 2, length / 2)});
    }
    if (!odd_ones.empty()) x = lanes.map(op, spec.dtype, {x, odd_ones});
  }
  return x;
}

bool is_deep(const Lanes& lanes, DType dtype, const graph::DotAxes& axes) {
  const std::int64_t count = axes.batch * axes.m * axes.n;
  return axes.k >= 4 * count && 2 * count <= lanes.at_once(axes.k, dtype);
}

Elements product(Lanes& lanes, DType dtype, const graph::DotAxes& axes, Op term, const Elements& a,
                 const Elements& b) {
  if (is_float(dtype) && term == Op::Identity && !is_deep(lanes, dtype, axes))
    return sums_side_by_side(lanes, dtype, axes, a, b);
  const Shape shape{axes.batch, axes.m, axes.n, axes.k};
  const Elements terms = lanes.map(term == Op::Identity ? Op::Mul : term, dtype,
                                   {picked(a, {shape, {axes.m * axes.k, axes.k, 0, 1}}),
                                    picked(b, {shape, {axes.k * axes.n, 0, 1, axes.n}})});
  return fold(lanes, Op::Add, {dtype, shape}, terms, {3});
}

Elements cholesky(Lanes& lanes, std::int64_t n, const Elements& a) {
  const Rows on(lanes);
  // The factor's columns, each from the diagonal down.
  std::vector<Elements> columns;
  Elements factor = numbers(DType::Float64, 0, n * n), is_definite;
  for (std::int64_t j = 0; j < n; ++j) {
    const auto half = [&](std::int64_t stride) {
      return on(Op::Mul, {picked(a, {{n - j}, {stride}, j * n + j}), Rows::number(0.5)});
    };
    Elements rest = on(Op::Add, {half(n), half(1)});
    for (std::int64_t k = 0; k < j; ++k)
      rest = on(Op::Sub, {rest, on(Op::Mul, {part_of(columns[k], j - k), {columns[k][j - k]}})});
    const Elements is_positive = on(Op::Less, {Rows::number(0), {rest[0]}});
    is_definite =
        j == 0 ? is_positive : lanes.map(Op::And, DType::Bool, {is_definite, is_positive});
    const Elements root = on(Op::Sqrt, {{rest[0]}});
    columns.push_back(j + 1 < n ? joined(root, on(Op::Div, {part_of(rest, 1), root})) : root);
    for (std::int64_t i = j; i < n; ++i) factor[i * n + j] = columns[j][i - j];
  }
  return on(Op::Select, {is_definite, factor, Rows::number(NAN)});
}

Elements solve(Lanes& lanes, Op op, std::int64_t n, const Elements& a, const Elements& b) {
  const Rows on(lanes);
  std::vector<Elements> triangle = Rows::of(a, n), x = Rows::of(b, n);
  if (op == Op::Solve) eliminate(on, triangle, x);
  const auto row = [&](std::int64_t done) { return op == Op::SolveLower ? done : n - 1 - done; };
  for (std::int64_t done = 0; done < n; ++done) {
    const std::int64_t j = row(done);
    x[j] = on(Op::Div, {x[j], {triangle[j][j]}});
    for (std::int64_t later = done + 1; later < n; ++later) {
      const std::int64_t i = row(later);
      x[i] = on(Op::Sub, {x[i], on(Op::Mul, {{triangle[i][j]}, x[j]})});
    }
  }
  Elements all;
  for (const Elements& each : x) all = joined(std::move(all), each);
  return all;
}

}  // namespace steppe::cpu::unrolled
