#include "gpu/kernels/product_tile.h"

#include "gpu/kernels/formulas.h"

namespace steppe::gpu {

using graph::message;
using graph::part_of;

Position position_in(Source& source, const Bounded& array, const Code& flat, std::size_t first,
                     std::size_t end) {
  std::vector<Shape> strides{part_of(array.place.strides(), first, end)};
  for (const Bounded::Edge& edge : array.edges) strides.push_back(part_of(edge.steps, first, end));
  return source.offsets(flat, part_of(array.place.shape(), first, end), strides);
}

Position origin_of(Source& source, const Bounded& array) {
  Position origin{source.word(array.shift)};
  for (const Bounded::Edge& edge : array.edges) origin.push_back(source.word(edge.first));
  return origin;
}

Position sum_of(Source& source, const Position& a, const Position& b) {
  Position sum;
  for (std::size_t i = 0; i < a.size(); ++i) sum.push_back(source.index(a[i], " + ", b[i]));
  return sum;
}

Code and_is_inside(Source& source, const Bounded& array, const Position& at) {
  Code terms;
  for (std::size_t i = 0; i < array.edges.size(); ++i) {
    // One unsigned comparison tests both bounds.
    const char* const type = array.edges[i].length < std::int64_t{1} << 30 ? "(u32)" : "(u64)";
    terms += message(" && ", type, at[i + 1], " < ", type, source.word(array.edges[i].length));
  }
  return terms;
}

Product::Product(Bounded left, Bounded right, Bounded result, int batch_axes, int depth_axes)
    : factors{std::move(left), std::move(right)},
      out(std::move(result)),
      axes({.batch = batch_axes, .contracted = depth_axes},
           {graph::parameter(factors[0].place.spec()), graph::parameter(factors[1].place.spec())}) {
}

std::pair<std::size_t, std::size_t> Product::lane_axes(int side) const {
  const std::size_t first = axes.batch_axes + (side == 0 ? 0 : axes.k_axes);
  return {first, first + (side == 0 ? axes.m_axes : axes.n_axes)};
}

std::pair<std::size_t, std::size_t> Product::depth_axes(int side) const {
  const std::size_t first = axes.batch_axes + (side == 0 ? axes.m_axes : 0);
  return {first, first + axes.k_axes};
}

bool Product::runs_in_depth(int side) const {
  const Place& place = factors.at(side).place;
  auto [first, end] = depth_axes(side);
  while (end > first && place.shape()[end - 1] == 1) --end;
  return end > first && place.strides()[end - 1] == 1;
}

DType Product::sum_dtype() const {
  if (is_float(dtype())) return is_half(dtype()) ? DType::Float32 : dtype();
  return size_of(dtype()) == 8 ? DType::UInt64 : DType::UInt32;
}

ProductTile::ProductTile(Source& source, const Product& product, const ProductTiling& tiling)
    : s_(source), p_(product), tiling_(tiling) {
  const Shape grid{p_.axes.batch, p_.parts, ceil_div(p_.axes.m, tiling.rows),
                   ceil_div(p_.axes.n, tiling.columns)};
  s_.set_groups(element_count(grid));
  const Codes at =
      s_.offsets("(I)GROUP", grid, {{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 1}});
  batch_ = at[0];
  part_ = at[1];
  firsts_ = {s_.index(at[2], " * ", tiling.rows), s_.index(at[3], " * ", tiling.columns)};
}

Position ProductTile::start_of(int side, const Code& lane, int run) const {
  const Bounded& factor = p_.factors.at(side);
  const auto [first, end] = p_.lane_axes(side);
  const Code at = s_.index("min(", firsts_.at(side), " + ", lane, ", ", s_.word(p_.lanes(side)),
                           " - ", run, ")");
  const Position matrix =
      sum_of(s_, origin_of(s_, factor), position_in(s_, factor, batch_, 0, p_.axes.batch_axes));
  return sum_of(s_, matrix, position_in(s_, factor, at, first, end));
}

Position ProductTile::at_depth(int side, const Code& depth) const {
  const auto [first, end] = p_.depth_axes(side);
  return position_in(s_, p_.factors.at(side), depth, first, end);
}

void ProductTile::for_each_inside(const Bounded& array, bool has_parts, const Codes& rows,
                                  const Codes& columns, const Writer& write) const {
  const std::size_t first = has_parts ? 1 : 0;
  const std::size_t row_axis = first + p_.axes.batch_axes, column_axis = row_axis + p_.axes.m_axes;
  const Position matrix =
      sum_of(s_, sum_of(s_, origin_of(s_, array), position_in(s_, array, part_, 0, first)),
             position_in(s_, array, batch_, first, row_axis));
  Codes fits;
  std::vector<Position> across;
  for (const Code& own : columns) {
    const Code column = s_.index(firsts_[1], " + ", own);
    fits.push_back(message(column, " < ", s_.word(p_.axes.n)));
    across.push_back(position_in(s_, array, column, column_axis, array.place.shape().size()));
  }
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const Code row = s_.index(firsts_[0], " + ", rows[i]);
    s_.open("if (", row, " < ", s_.word(p_.axes.m), ")");
    const Position start = sum_of(s_, matrix, position_in(s_, array, row, row_axis, column_axis));
    for (std::size_t j = 0; j < columns.size(); ++j) {
      const Position at = sum_of(s_, start, across[j]);
      s_.open("if (", fits[j], and_is_inside(s_, array, at), ")");
      write(i * columns.size() + j, at[0]);
      s_.close();
    }
    s_.close();
  }
}

void ProductTile::store(const Codes& rows, const Codes& columns, const Codes& sums) const {
  if (const std::optional<Place>& addend = p_.addend) {
    s_.open("if (", part_, " == 0)");
    for_each_inside({*addend}, false, rows, columns, [&](std::size_t i, const Code& offset) {
      s_.line(sums[i], " += ", s_.load(*addend, offset), ";");
    });
    s_.close();
  }
  for_each_inside(p_.out, p_.parts > 1, rows, columns, [&](std::size_t i, const Code& offset) {
    s_.store(p_.out.place, offset, converted(p_.sum_dtype(), p_.out.place.dtype, sums[i]));
  });
}

}  // namespace steppe::gpu
