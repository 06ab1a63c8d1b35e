// steppe's own kernels for a product. They take any strides, and views that reach beyond their
// arrays. With windows as an operand they are implicit-GEMM convolutions, which copy and pad
// nothing.
//
// A product's depth is its contracted axes. Side 0 is the left factor, whose "lanes" are the
// result's rows, and side 1 the right factor, whose lanes are the columns.
#pragma once

#include <array>

#include "gpu/kernels/kernels.h"
#include "graph/primitives/dot.h"

namespace steppe::gpu {

// A view that may reach beyond its array. Outside the array, reads give zeros and writes are
// dropped.
struct Bounded {
  // The bounds of one axis: element `index` is inside if 0 <= first + sum(index * steps) < length.
  struct Edge {
    Shape steps;
    std::int64_t first, length;
  };

  // Element `index` lies at shift + sum(index * strides) from the place's start.
  Place place;
  std::int64_t shift = 0;
  std::vector<Edge> edges;
};

// An element's offset, followed by its coordinate for each Edge. Positions are additive, so one may
// cover only some of the axes.
using Position = Codes;
// The position of element number `flat`, counted over the axes [first, end).
Position position_in(Source& source, const Bounded& array, const Code& flat, std::size_t first,
                     std::size_t end);
// The position of the array's first element.
Position origin_of(Source& source, const Bounded& array);
Position sum_of(Source& source, const Position& a, const Position& b);
// Returns the bounds checks, each beginning with "&&", to append to a condition.
Code and_is_inside(Source& source, const Bounded& array, const Position& at);

// The factors and the result have their axes in the order of a Dot's.
struct Product {
  Product(Bounded left, Bounded right, Bounded result, int batch_axes, int depth_axes);

  // The range of a factor's axes that are its lanes, or its depth.
  std::pair<std::size_t, std::size_t> lane_axes(int side) const;
  std::pair<std::size_t, std::size_t> depth_axes(int side) const;
  std::int64_t lanes(int side) const { return side == 0 ? axes.m : axes.n; }
  // Whether the factor has stride 1 along the depth.
  bool runs_in_depth(int side) const;
  DType dtype() const { return factors[0].place.dtype; }
  // The dtype of the accumulators.
  DType sum_dtype() const;

  std::array<Bounded, 2> factors;
  Bounded out;
  graph::DotAxes axes;
  std::optional<Place> addend;
  // Split-K. If it is above 1, each part sums some of the depth, and `out` has a leading axis for
  // the parts.
  std::int64_t parts = 1;
};

// Launches the best of the kernels below. Dumps call it `name`.
void emit_own_product(Builder& builder, Product product, const std::string& name);
// Whether the GPU's tensor cores can take factors of this dtype, if their layout suits.
bool has_tensor_kernel(DType dtype, const Traits& traits);

struct ProductTiling {
  int rows = 0, columns = 0;
  // How much of the depth a group loads at a time. The parts take these steps in rotation.
  int step = 0;
};

// The tile of the result that one group computes, and the addresses of its operands.
class ProductTile {
 public:
  ProductTile(Source& source, const Product& product, const ProductTiling& tiling);

  int length(int side) const { return side == 0 ? tiling_.rows : tiling_.columns; }
  // Where this group's first step starts along the depth, and the distance between its steps.
  Code first_step() const { return graph::message(part_, " * ", tiling_.step); }
  Code between_steps() const { return s_.word(p_.parts * tiling_.step); }

  // The position of one of the tile's rows or columns. Past the edge it is clamped to the last
  // `run` of them. Products from there are never stored.
  Position start_of(int side, const Code& lane, int run = 1) const;
  Position at_depth(int side, const Code& depth) const;
  // Stores the tile, adding any addend. `sums` has a variable for each pair of `rows` and
  // `columns`, in row-major order.
  void store(const Codes& rows, const Codes& columns, const Codes& sums) const;
  // Calls `write(index, offset)` for each pair of `rows` and `columns` that lies inside `array`,
  // which has the result's shape.
  using Writer = std::function<void(std::size_t, const Code&)>;
  void for_each_inside(const Bounded& array, bool has_parts, const Codes& rows,
                       const Codes& columns, const Writer& write) const;

 private:
  Source& s_;
  const Product& p_;
  ProductTiling tiling_;
  Code batch_, part_;
  std::array<Code, 2> firsts_;
};

// The kernel of multiply-adds, for any dtype and any GPU.
ProductTiling plain_tiling(const Product& product, const Traits& traits);
void write_plain_product(Source& source, const Product& product, const ProductTiling& tiling);

// The kernel for tensor cores. The factors' elements must come in aligned runs of 16 bytes.
bool suits_tensor_cores(const Product& product);
ProductTiling tensor_tiling(const Product& product);
void write_tensor_product(Source& source, const Product& product, const ProductTiling& tiling);

// The kernel with one thread for each sum, for float products that have no addend and too few
// columns for a tile.
void write_thin_product(Source& source, const Product& product);

}  // namespace steppe::gpu
