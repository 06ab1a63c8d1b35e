#include "cpu/steps/fourier_tables.h"

#include <algorithm>
#include <cstring>

namespace steppe::cpu {

FourierTables::FourierTables(DType dtype, std::int64_t length)
    : kernels_(product_kernels(dtype)),
      add_(elementwise_loop(graph::Op::Add, dtype)),
      subtract_(elementwise_loop(graph::Op::Sub, dtype)),
      length_(length),
      pairs_((length - 1) / 2),
      halves_(length / 2 + 1) {
  std::vector<std::complex<double>> roots;
  for (std::int64_t k = 0; k < length; ++k) roots.push_back(root_of_unity(k, length));
  std::vector<double> cosines, sines;
  for (std::int64_t k = 0; k < halves_; ++k) {
    for (std::int64_t j = 0; j < halves_; ++j) {
      const std::complex<double> root = roots[k * j % length];
      cosines.push_back(root.real());
      if (std::min(k, j) > 0 && std::max(k, j) <= pairs_) sines.push_back(root.imag());
    }
  }
  cosines_ = as_factors(dtype, cosines.data(), std::ssize(cosines));
  sines_ = as_factors(dtype, sines.data(), std::ssize(sines));
}

double FourierTables::cycles(const ProductKernels& kernels, std::int64_t length) {
  const auto n = static_cast<double>(length);
  return n * (n / 4 + 4) / kernels.lanes;
}

void FourierTables::multiply(const Factors& table, std::int64_t size, const std::byte* in,
                             std::byte* out, std::int64_t width) const {
  const std::int64_t panel = std::int64_t{kernels_->panel_vectors} * kernels_->lanes;
  for (std::int64_t column = 0; column < width; column += panel) {
    kernels_->multiply_panel({.rows = size,
                              .depth = size,
                              .columns = std::min(panel, width - column),
                              .a = table.data(),
                              .a_row_stride = size,
                              .a_depth_stride = 1,
                              .b = in + column * kernels_->lane_bytes,
                              .b_stride = width,
                              .out = out + column * kernels_->lane_bytes,
                              .out_stride = width});
  }
}

void FourierTables::from_real(Signals& signals) const {
  const std::int64_t width = signals.width, row = width * kernels_->lane_bytes;
  std::byte *const x = signals.values.real, *const even = signals.spare.real,
                   *const odd = signals.spare.imaginary;
  graph::Tile mirrored{
      pairs_, width, even + row, width, {{x + row, width}, {x + (length_ - 1) * row, -width}}};
  add_(mirrored);
  mirrored.out = odd;
  subtract_(mirrored);
  for (std::int64_t j = 0; j < halves_; j += pairs_ + 1)
    std::memcpy(even + j * row, x + j * row, row);
  for (std::int64_t k = 0; k < halves_; k += pairs_ + 1)
    std::memset(signals.values.imaginary + k * row, 0, row);
  multiply(cosines_, halves_, even, signals.values.real, width);
  multiply(sines_, pairs_, odd, signals.values.imaginary + row, width);
}

void FourierTables::to_real(Signals& signals) const {
  const std::int64_t width = signals.width, row = width * kernels_->lane_bytes;
  std::byte *const x = signals.values.real, *const even = signals.spare.real,
                   *const odd = signals.spare.imaginary;
  multiply(cosines_, halves_, signals.values.real, even, width);
  multiply(sines_, pairs_, signals.values.imaginary + row, odd, width);
  for (std::int64_t j = 0; j < halves_; j += pairs_ + 1)
    std::memcpy(x + j * row, even + j * row, row);
  add_({pairs_, width, x + row, width, {{even + row, width}, {odd, width}}});
  subtract_({pairs_, width, x + (length_ - 1) * row, -width, {{even + row, width}, {odd, width}}});
}

}  // namespace steppe::cpu
