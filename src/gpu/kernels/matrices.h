// The kernels of the primitives that work on whole matrices.
#pragma once

#include "gpu/kernels/kernels.h"

namespace steppe::gpu {

// These are Emitters, and compute in float64.
Place emit_cholesky(Builder&, const graph::Node&, const Places& inputs, const Place* wanted);
// SolveLower and SolveUpper.
Place emit_substitution(Builder&, const graph::Node&, const Places& inputs, const Place* wanted);
Place emit_lu(Builder&, const graph::Node&, const Places& inputs, const Place* wanted);
Place emit_solve(Builder&, const graph::Node&, const Places& inputs, const Place* wanted);
Place emit_fft(Builder&, const graph::Node&, const Places& inputs, const Place* wanted);

// A batch of matrices: a place whose last two axes are rows and columns.
struct MatrixStack {
  Place place;

  int row_axis() const { return static_cast<int>(place.shape().size()) - 2; }
  std::int64_t count() const { return element_count(graph::part_of(place.shape(), 0, row_axis())); }
  std::int64_t rows() const { return place.shape()[row_axis()]; }
  std::int64_t columns() const { return place.shape().back(); }

  // Views of the rows or columns [first, end).
  MatrixStack with_rows(std::int64_t first, std::int64_t end) const {
    return {place.with(place.layout.along(row_axis(), first, end - first))};
  }
  MatrixStack with_columns(std::int64_t first, std::int64_t end) const {
    return {place.with(place.layout.along(row_axis() + 1, first, end - first))};
  }
  MatrixStack transposed() const {
    Place other = place;
    std::swap(other.layout.shape[row_axis()], other.layout.shape.back());
    std::swap(other.layout.strides[row_axis()], other.layout.strides.back());
    return {other};
  }
  MatrixStack upside_down() const {
    Place other = place;
    other.layout.offset += (rows() - 1) * place.strides()[row_axis()];
    other.layout.strides[row_axis()] *= -1;
    return {other};
  }
};

// Reads and writes matrix `number` of a stack, inside a kernel.
class OneMatrix {
 public:
  OneMatrix(Source& source, const MatrixStack& all, const Code& number)
      : source_(source),
        all_(all),
        start_(offset_along(source, number, all.place, 0, all.row_axis())) {}

  Code load(const Code& row, const Code& column) const {
    return source_.load(all_.place, offset(row, column));
  }
  void store(const Code& row, const Code& column, const Code& value) const {
    source_.store(all_.place, offset(row, column), value);
  }

 private:
  Code offset(const Code& row, const Code& column) const {
    const Shape& strides = all_.place.strides();
    return graph::message(start_, " + (", row, ") * ", source_.word(strides[all_.row_axis()]),
                          " + (", column, ") * ", source_.word(strides.back()));
  }

  Source& source_;
  MatrixStack all_;
  Code start_;
};

}  // namespace steppe::gpu
