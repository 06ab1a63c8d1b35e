#include "cpu/steps/triangles.h"

#include <algorithm>
#include <cmath>

#include "cpu/loops.h"

namespace steppe::cpu {
namespace {

MatrixView block_of(const MatrixView& m, runtime::Range rows, runtime::Range columns) {
  const std::int64_t offset = rows.begin * m.row_stride + columns.begin * m.column_stride;
  return {static_cast<const double*>(m.data) + offset, rows.size(), columns.size(), m.row_stride,
          m.column_stride};
}

MatrixView transposed(const MatrixView& m) {
  return {m.data, m.columns, m.rows, m.column_stride, m.row_stride};
}

}  // namespace

Triangles::Triangles(std::int64_t rows)
    : kernels_(kernels().triangles),
      products_(&kernels().float64),
      copy_(cast_loop(DType::Float64, DType::Float64)),
      rows_(rows),
      height_(kernels_->tile_rows),
      width_(kernels_->panel_columns),
      tiles_((rows + height_ - 1) / height_) {}

// The packed triangle, and two panels.
std::int64_t Triangles::scratch_bytes() const {
  return (packed_elements() + 2 * tiles_ * height_ * width_) * std::int64_t{sizeof(double)};
}

std::int64_t Triangles::vectors_for(std::int64_t columns) const {
  return (columns + kernels_->lanes - 1) / kernels_->lanes;
}

void Triangles::copy(const MatrixView& from, double* to, std::int64_t stride) const {
  copy_({from.rows, from.columns, to, stride, {{from.data, from.row_stride, from.column_stride}}});
}

// Pads the panel's last tile with zeros.
void Triangles::load_panel(const MatrixView& from, double* panel) const {
  products_->pack(from, panel, width_);
  std::fill_n(panel + from.rows * width_, (height_ - from.rows % height_) % height_ * width_, 0.0);
}

void Triangles::invert_diagonal(double* square, std::int64_t rows) const {
  for (std::int64_t i = 0; i < rows; ++i) square[i * (height_ + 1)] = 1 / square[i * (height_ + 1)];
}

// Turns the panel into columns of the upper factor, down to the diagonal. The part above the
// diagonal block is a triangular solve with the factor so far. The same numbers are rows of the
// lower factor, and are packed as they are finished. Returns false unless the matrix is positive
// definite.
bool Triangles::factor_panel(std::int64_t first, std::int64_t columns, double* packed,
                             double* panel) const {
  const std::int64_t vectors = vectors_for(columns);
  for (std::int64_t row = 0; row < first + columns; row += height_) {
    double* const tile = panel + row * width_;
    double* const square = packed + row * height_;
    if (row < first) {
      kernels_->solve({tile, vectors, row, packed, panel, square, false});
    } else {
      const std::int64_t count = std::min(height_, first + columns - row), column = row - first;
      copy({panel + column, row, height_, width_, 1}, packed, height_);
      kernels_->solve({tile, vectors, row, packed, panel, nullptr, false});
      if (!kernels_->factor(tile, count, column, vectors)) return false;
      copy({tile + column, height_, height_, width_, 1}, square, height_);
      invert_diagonal(square, count);
    }
    packed = square + height_ * height_;
  }
  return true;
}

void Triangles::cholesky(const MatrixView& a, double* out, double* scratch) const {
  double* const panel = scratch + packed_elements();
  double* const mirrored = panel + tiles_ * height_ * width_;
  for (std::int64_t first = 0; first < rows_; first += width_) {
    const std::int64_t end = std::min(first + width_, rows_), columns = end - first;
    // The last panel may be only partly filled.
    if (columns < width_) std::fill(panel, mirrored + end * width_, 0.0);
    load_panel(block_of(a, {0, end}, {first, end}), panel);
    load_panel(block_of(transposed(a), {0, end}, {first, end}), mirrored);
    for (std::int64_t i = 0; i < end * width_; i += 2) {
      const double pair[] = {panel[i] / 2 + mirrored[i] / 2,
                             panel[i + 1] / 2 + mirrored[i + 1] / 2};
      std::ranges::copy(pair, panel + i);
    }
    if (!factor_panel(first, columns, scratch, panel)) {
      std::fill_n(out, rows_ * rows_, NAN);
      return;
    }
    copy({panel, columns, end, 1, width_}, out + first * rows_, rows_);
    for (std::int64_t i = first; i < end; ++i)
      std::fill_n(out + i * rows_ + i + 1, rows_ - i - 1, 0.0);
  }
}

void Triangles::solve(const MatrixView& a, bool is_upper, const MatrixView& b,
                      runtime::Range columns, double* out, double* scratch) const {
  double* const panel = scratch + packed_elements();
  // Calls fn(the tile's first row, its packed columns, and where those start and end), in the order
  // in which the tiles are solved.
  const auto for_tiles = [&](const auto& fn) {
    double* packed = scratch;
    for (std::int64_t done = 0; done < tiles_; packed += ++done * height_ * height_) {
      const std::int64_t row = (is_upper ? tiles_ - 1 - done : done) * height_;
      fn(row, packed, is_upper ? row : 0, is_upper ? tiles_ * height_ : row + height_);
    }
  };
  for_tiles([&](std::int64_t row, double* packed, std::int64_t first, std::int64_t end) {
    const runtime::Range own{row, std::min(row + height_, rows_)};
    const std::int64_t given = std::min(end, rows_) - first;
    std::fill(packed + (own.size() < height_ ? 0 : given) * height_,
              packed + (end - first) * height_, 0.0);
    products_->pack(transposed(block_of(a, own, {first, first + given})), packed, height_);
    invert_diagonal(packed + (row - first) * height_, own.size());
  });
  for (std::int64_t start = columns.begin; start < columns.end; start += width_) {
    const runtime::Range some{start, std::min(start + width_, columns.end)};
    load_panel(block_of(b, {0, rows_}, some), panel);
    for_tiles([&](std::int64_t row, const double* packed, std::int64_t first, std::int64_t end) {
      const std::int64_t known = is_upper ? row + height_ : 0;
      kernels_->solve({panel + row * width_, vectors_for(some.size()), end - first - height_,
                       packed + (known - first) * height_, panel + known * width_,
                       packed + (row - first) * height_, is_upper});
    });
    copy({panel, rows_, some.size(), width_, 1}, out + start, b.columns);
  }
}

}  // namespace steppe::cpu
