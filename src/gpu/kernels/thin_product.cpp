// A product with one thread for each sum. Adjacent threads take adjacent matrices of the batch,
// which in a depthwise convolution are its channels. The depth is walked in lines along its last
// axis, so that only the start of a line needs index divisions.
#include <algorithm>

#include "gpu/kernels/product_tile.h"
#include "gpu/kernels/running_fold.h"

namespace steppe::gpu {
namespace {

using graph::message;

// An estimate: long enough to amortise a line's divisions, and short enough for a plain sum.
constexpr std::int64_t kLongestLine = 64;

// A view of the starts of the lines into which `axis` is cut.
Bounded by_lines(Bounded array, std::size_t axis, std::int64_t lines) {
  array.place.layout.shape[axis] = lines;
  array.place.layout.strides[axis] *= kLongestLine;
  for (Bounded::Edge& edge : array.edges) edge.steps[axis] *= kLongestLine;
  return array;
}

Position along(Source& s, const Bounded& array, std::size_t axis, const Code& count) {
  Position at{message(count, " * ", s.word(array.place.strides()[axis]))};
  for (const Bounded::Edge& edge : array.edges)
    at.push_back(message(count, " * ", s.word(edge.steps[axis])));
  return at;
}

// Sums every `p.parts`-th line of the depth, beginning with line `part`. `starts` are the factors'
// positions at depth 0.
Code sum_of_lines(Source& s, const Product& p, const Code& part, std::array<Position, 2> starts) {
  const auto [first, end] = p.depth_axes(0);
  Shape depth = graph::part_of(p.factors[0].place.shape(), first, end);
  while (depth.size() > 1 && depth.back() == 1) depth.pop_back();
  const std::int64_t length = depth.back(), lines = ceil_div(length, kLongestLine);
  depth.back() = lines;
  Shape line_starts(depth.size(), 0);
  line_starts.back() = kLongestLine;

  const RunningFold total(s, graph::Op::Add, p.sum_dtype(), element_count(depth) / p.parts);
  const Code line = s.open_loop(part, s.word(element_count(depth)), s.word(p.parts));
  std::array<std::size_t, 2> last{};
  for (const int side : {0, 1}) {
    const std::size_t own = p.depth_axes(side).first;
    last.at(side) = own + depth.size() - 1;
    const Bounded cut = by_lines(p.factors.at(side), last.at(side), lines);
    starts.at(side) = sum_of(s, starts.at(side), position_in(s, cut, line, own, last.at(side) + 1));
  }
  const Code count = s.index("min((I)", kLongestLine, ", ", s.word(length), " - ",
                             s.offsets(line, depth, {line_starts})[0], ")");
  const char* const type = type_of(p.sum_dtype());
  const Code sum = s.let(type, 0);
  const Code k = s.open_loop("0", count);
  Codes terms;
  for (const int side : {0, 1}) {
    const Bounded& factor = p.factors.at(side);
    const Position at = sum_of(s, starts.at(side), along(s, factor, last.at(side), k));
    terms.push_back(
        s.let(type, "1", and_is_inside(s, factor, at), " ? ", s.load(factor.place, at[0]), " : 0"));
  }
  s.line(sum, " = fma(", terms[0], ", ", terms[1], ", ", sum, ");");
  s.close();
  total.take(sum);
  s.close();
  return total.total();
}

}  // namespace

void write_thin_product(Source& s, const Product& p) {
  const graph::DotAxes& axes = p.axes;
  const Shape sums{p.parts, axes.m, axes.batch, axes.n};
  s.for_each(element_count(sums), [&](const Code& index) {
    const Codes own =
        s.offsets(index, sums, {{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 1}});
    const Code &part = own[0], &row = own[1], &batch = own[2], &column = own[3];
    std::array<Position, 2> starts;
    for (const int side : {0, 1}) {
      const Bounded& factor = p.factors.at(side);
      const auto [first, end] = p.lane_axes(side);
      starts.at(side) = sum_of(
          s, sum_of(s, origin_of(s, factor), position_in(s, factor, batch, 0, axes.batch_axes)),
          position_in(s, factor, side == 0 ? row : column, first, end));
    }
    const Code total = sum_of_lines(s, p, part, starts);

    Position at = origin_of(s, p.out);
    std::size_t axis = 0;
    for (const auto& [flat, count] : {std::pair{part, p.parts > 1 ? 1 : 0},
                                      {batch, axes.batch_axes},
                                      {row, axes.m_axes},
                                      {column, axes.n_axes}}) {
      at = sum_of(s, at, position_in(s, p.out, flat, axis, axis + count));
      axis += count;
    }
    s.open("if (1", and_is_inside(s, p.out, at), ")");
    s.store(p.out.place, at[0], total);
    s.close();
  });
}

}  // namespace steppe::gpu
