// The vector kernels of one instruction set. Strides count elements.
#pragma once

#include <cstdint>

#include "cpu/simd/batch_kernels.h"
#include "cpu/simd/lookahead.h"
#include "cpu/simd/sampling_kernels.h"
#include "cpu/simd/shuffle_kernels.h"
#include "graph/op.h"
#include "graph/tile.h"
#include "steppe/dtype.h"

namespace steppe::cpu {

// out = addend + a * b, for any number of rows and one panel of columns.
struct PanelProduct {
  std::int64_t rows, depth, columns;
  const void* a;
  std::int64_t a_row_stride, a_depth_stride;
  // Each of its rows can be read up to a whole number of vectors.
  const void* b;
  std::int64_t b_stride;
  // Null for zeros. It may be the same as `out`. It is added last, in the epilogue, so that a large
  // addend does not round away each small term.
  const void* addend;
  std::int64_t addend_stride;
  void* out;
  std::int64_t out_stride;
  // May be null.
  Lookahead* lookahead;
  // If not null, the product has `runs` times the depth: a starts again at each of these offsets,
  // while b continues. A convolution so reads its windows without im2col.
  const std::int64_t* run_starts = nullptr;
  std::int64_t runs = 1;
};

struct MatrixView {
  const void* data;
  std::int64_t rows, columns;
  std::int64_t row_stride, column_stride;
};

// Products of one dtype. They work in lanes of float32 or float64; a lane of the operands holds
// one element, or two that follow each other along the depth.
struct ProductKernels {
  // Lanes in a vector, and the most vectors in a panel.
  int lanes;
  int panel_vectors;
  int element_bytes;
  int lane_bytes;
  int depth_per_lane;

  // Here the product's depth and strides count lanes.
  void (*multiply_panel)(const PanelProduct&);
  // Copies to rows of lanes that are `stride` apart, and fills each one's last vector with zeros.
  void (*pack)(const MatrixView& from, void* to, std::int64_t stride);
  // Runs independent multiply-adds in registers, and returns how many that was.
  double (*spin_multiply_adds)(std::int64_t rounds);
};

// out[row, column] = the sum of a * b over a rectangle of terms.
struct ProductSum {
  struct Factor {
    const void* data;
    // The column stride is 0 or 1.
    std::int64_t row_stride, column_stride, outer_stride, inner_stride;
  };

  std::int64_t rows, columns, outer_terms, inner_terms;
  Factor a, b;
  void* out;
  std::int64_t out_row_stride;
  // With this, the sums are added to `out`, whose rows may then overlap.
  bool accumulate;
};

using ProductSumKernel = void (*)(const ProductSum&);

// A line of windows over `keys`, in each of which every column has its own first maximum.
struct WindowLine {
  std::int64_t windows, columns, window_stride;
  // Where a window's elements are, from its start. There are under 2^31.
  const std::int64_t* offsets;
  std::int64_t offset_count;
  const void* keys;
  // One of these is laid out like `keys`, and the other has a row for each window.
  const void* in;
  void* out;
};

// Each takes a matrix with adjacent columns, and works along each row or down each column.
struct AxisKernels {
  using Fold = void (*)(graph::Op fold, const MatrixView& in, void* out, bool accumulate);
  using ArgMax = void (*)(graph::Op fold, const MatrixView& in, std::int64_t* out);
  using Cumsum = void (*)(const MatrixView& in, void* out);

  int lanes;
  // The fold is Add, Max or Min, or Mul unless the dtype is float32. Sums are blocked, so that
  // their error grows slowly. With `accumulate`, the result is folded into `out`.
  Fold fold_each_row, fold_each_column;
  // Over fewer than 2^30 elements. Null for elements of under four bytes.
  ArgMax arg_max_each_row, arg_max_each_column;
  // Floats are added in order, in float64. The first writes in C order, and the second with the
  // input's row stride.
  Cumsum cumsum_each_row, cumsum_each_column;
};

struct RowPair {
  const void* from;
  void* to;
};

struct FoldKernels {
  int lanes;

  ProductSumKernel sum_products;
  // These move values from, and add them to, the places of the maxima. NaN counts as the largest.
  void (*pick_at_max)(const WindowLine&);
  void (*add_at_max)(const WindowLine&);

  // For one column. The elements of b, the addend, the result and each row of a are adjacent.
  void (*multiply_column)(const PanelProduct&);
  // For one row. The elements of the addend, the result and each row of b are adjacent.
  void (*multiply_row)(const PanelProduct&);
  // Folds each row into its target, in turn, with Add, Max or Min.
  void (*fold_rows)(graph::Op fold, const RowPair* pairs, std::int64_t count, std::int64_t columns);
};

struct RowOrder;
struct StoredKernels;
struct ByteKernels;
struct TriangleKernels;

// The one table of kernels, by job and dtype.
struct Kernels {
  // Null where there is no vector loop. The inputs' column strides must be 0 or 1.
  graph::TileLoop (*elementwise)(graph::Op op, DType dtype);
  // Computes outer(inner(a, b), c), or with the sides of `outer` swapped. Null for most ops.
  graph::TileLoop (*pair)(graph::Op inner, graph::Op outer, bool inner_is_right, DType dtype);
  // Null between a 16-bit float and any other dtype but float32. A copy, which is a cast to the
  // same dtype, takes any strides.
  graph::TileLoop (*cast)(DType from, DType to);
  // Null for bool and the 16-bit floats.
  const AxisKernels* (*along_axis)(DType dtype);
  // For float32 or float64.
  const FourierKernels* (*fourier)(DType dtype);
  // Null for Eig.
  SmallMatrixKernel (*small_matrices)(graph::Op op);
  // For float32, float64, and integers of 4 or 8 bytes. For integers, b's column stride must be 1.
  ProductSumKernel (*sum_products)(DType dtype);
  FoldKernels fold32, fold64;
  ProductKernels float32, float64, float16, bfloat16;
  SamplingKernels sampling;
  void (*order_rows)(const RowOrder&);
  ShuffleKernel shuffle;
  const TriangleKernels* triangles;
  // For float32 rows and weights in any stored format. They pack the panels that `float32` reads.
  const StoredKernels* stored;
  // For int8 rows. The second is null unless the processor has a dot product of four bytes.
  const ByteKernels* bytes;
  const ByteKernels* bytes_by_dot_product = nullptr;
  // Up to so many rows, nibble tiles beat converting int4 weights first. Measured on Zen 5.
  std::int64_t most_rows_for_nibble_tiles = 20;
};

struct InstructionSet {
  const char* name;
  const Kernels* kernels;
};

// Those that both this build and this processor have, best first. A null name ends the list.
const InstructionSet* supported_instruction_sets();

}  // namespace steppe::cpu
