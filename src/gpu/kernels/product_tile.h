// Steppe's own kernels for a product. They take any strides, and arrays with edges, so with windows
// for an operand they are convolutions that copy and pad nothing.
#pragma once

#include <array>

#include "gpu/kernels/kernels.h"
#include "graph/primitives/dot.h"

namespace steppe::gpu {

// A view that may reach beyond its array. There it reads zeros, and writes nothing.
struct Bounded {
  // Element `index` is inside if 0 <= first + sum(index * steps) < length.
  struct Edge {
    Shape steps;
    std::int64_t first, length;
  };

  // Element `index` lies at shift + sum(index * strides) from the place's start.
  Place place;
  std::int64_t shift = 0;
  std::vector<Edge> edges;
};

// What some of an element's axes add to its offset, and then to its coordinate for each edge.
using Position = Codes;
// Of element number `flat` of the axes [first, end).
Position position_in(Source& source, const Bounded& array, const Code& flat, std::size_t first,
                     std::size_t end);
// That of the first element.
Position origin_of(Source& source, const Bounded& array);
Position sum_of(Source& source, const Position& a, const Position& b);
// Terms to follow a condition, each beginning with "&&".
Code and_is_inside(Source& source, const Bounded& array, const Position& at);

// Its arrays have the axes of a Dot's.
struct Product {
  Product(Bounded left, Bounded right, Bounded result, int batch_axes, int depth_axes);

  // The axes [first, end) of a factor that are its rows or columns, or its depth.
  std::pair<std::size_t, std::size_t> lane_axes(int side) const;
  std::pair<std::size_t, std::size_t> depth_axes(int side) const;
  std::int64_t lanes(int side) const { return side == 0 ? axes.m : axes.n; }
  // Whether a factor's neighbours in the depth are neighbours in memory.
  bool runs_in_depth(int side) const;
  DType dtype() const { return factors[0].place.dtype; }
  // That in which it adds.
  DType sum_dtype() const;

  std::array<Bounded, 2> factors;
  Bounded out;
  graph::DotAxes axes;
  std::optional<Place> addend;
  // With several, each sums some of the depth, and `out` has a first axis for them.
  std::int64_t parts = 1;
};

// Chooses one of the kernels below. The dump calls it `name`.
void emit_own_product(Builder& builder, Product product, const std::string& name);
// Whether a card's tensor cores would take such factors, if their layout suits.
bool has_tensor_kernel(DType dtype, const Traits& traits);

struct ProductTiling {
  int rows = 0, columns = 0;
  // How much of the depth a group loads at a time. Each part takes every so manyth step.
  int step = 0;
};

// Which tile of the result a group of threads makes, and where its elements are.
class ProductTile {
 public:
  ProductTile(Source& source, const Product& product, const ProductTiling& tiling);

  int length(int side) const { return side == 0 ? tiling_.rows : tiling_.columns; }
  // Where this group's first step starts, and how far apart its steps are.
  Code first_step() const { return graph::message(part_, " * ", tiling_.step); }
  Code between_steps() const { return s_.word(p_.parts * tiling_.step); }

  // Of one of the tile's rows or columns. Beyond the last it is that of the last `run`, whose
  // products are never stored.
  Position start_of(int side, const Code& lane, int run = 1) const;
  Position at_depth(int side, const Code& depth) const;
  // `sums` has a variable for each of these rows and columns of the tile, by rows.
  void store(const Codes& rows, const Codes& columns, const Codes& sums) const;
  // Calls `write` for each of those elements of an array like the result, with its number and
  // offset.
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

// By multiply-adds, in any dtype and on any card.
ProductTiling plain_tiling(const Product& product, const Traits& traits);
void write_plain_product(Source& source, const Product& product, const ProductTiling& tiling);

// On tensor cores, for factors whose elements come in aligned runs of 16 bytes.
bool suits_tensor_cores(const Product& product);
ProductTiling tensor_tiling(const Product& product);
void write_tensor_product(Source& source, const Product& product, const ProductTiling& tiling);

// With a thread for each sum, for floats that have too few columns for a tile and no addend.
void write_thin_product(Source& source, const Product& product);

}  // namespace steppe::gpu
