#include "steppe/fft.h"

#include <algorithm>

#include "graph/primitives/fourier.h"
#include "graph/primitives/windows.h"
#include "ops/common.h"
#include "steppe/creation.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/reduction.h"

namespace steppe::fft {

using namespace ops;

namespace {

template <class Fn>
Complex each_part(const Complex& x, Fn fn) {
  return {fn(x.first), fn(x.second)};
}

Complex exchanged(const Complex& x) { return {x.second, x.first}; }

DType dtype_of_parts(const Complex& x) {
  if (x.first.shape() != x.second.shape()) {
    fail<ShapeError>("the real and imaginary parts have shapes ", x.first.shape(), " and ",
                     x.second.shape());
  }
  return result_type({x.first, x.second, 1.0});
}

Complex in_wide_dtype(const Complex& x) {
  const DType wide = promote_types(dtype_of_parts(x), DType::Float32);
  return each_part(x, [&](const Tensor& part) { return astype(part, wide); });
}

std::int64_t positive(std::int64_t value, const char* what) {
  if (value < 1) fail<ValueError>(what, " must be positive, but is ", value);
  return value;
}

// The axis, cut or padded with zeros to `length`, with `before` of those in front.
Tensor resized(const Tensor& x, int axis, std::int64_t length, std::int64_t before = 0) {
  if (length <= x.shape()[axis]) return prim::slice_axis(x, axis, 0, length);
  return prim::pad(x, with_length(Shape(x.rank(), 0), axis, before), Shape(x.rank(), 1),
                   with_length(x.shape(), axis, length));
}

// The primitives take each signal as a matrix of one row.
Tensor as_signals(const Tensor& x, int axis, std::int64_t length) {
  return expand_dims(moveaxis(resized(x, axis, length), {axis}, {-1}), {-2});
}

Complex parts_along(const Tensor& spectra, int axis) {
  const Tensors parts = unstack(spectra, -2);
  return each_part({parts[0], parts[1]},
                   [&](const Tensor& part) { return moveaxis(part, {-1}, {axis}); });
}

// Keeps the dtype, which is float32 or float64.
Complex transformed(const Complex& x, std::optional<std::int64_t> length, int axis) {
  axis = resolve_axis(axis, x.first.rank());
  const std::int64_t count = positive(length.value_or(x.first.shape()[axis]), "the length");
  return parts_along(prim::fft(as_signals(x.first, axis, count), as_signals(x.second, axis, count)),
                     axis);
}

Complex transformed_back(const Complex& x, std::optional<std::int64_t> length, int axis) {
  return each_part(exchanged(transformed(exchanged(x), length, axis)), [&](const Tensor& part) {
    return part / part.shape()[resolve_axis(axis, part.rank())];
  });
}

Complex in_dtype_of(const Complex& given, const Complex& result) {
  return each_part(result, [&](const Tensor& part) { return astype(part, dtype_of_parts(given)); });
}

// The window in the middle of a frame.
Tensor frame_weights(const Framing& framing, DType dtype) {
  const Tensor& window = framing.window;
  if (window.rank() != 1 || window.size() > framing.length) {
    fail<ShapeError>("a window of shape ", window.shape(), " does not fit frames of length ",
                     framing.length);
  }
  return resized(astype(window, dtype), 0, framing.length, (framing.length - window.size()) / 2);
}

// The synthesis window of istft: the window divided by the sum of the squared weights that overlap
// at each sample, or 0 where that sum is 0.
Tensor inverse_weights(const Tensor& weights, std::int64_t stride) {
  const std::int64_t overlaps = (weights.size() + stride - 1) / stride;
  const Tensor rows = prim::reshape(resized(weights, 0, overlaps * stride), {overlaps, stride});
  return resized(ravel(divide_no_nan(rows, sum(square(rows), 0))), 0, weights.size());
}

}  // namespace

Complex fft(const Complex& x, std::optional<std::int64_t> length, int axis) {
  const OpName name("fft");
  return in_dtype_of(x, transformed(in_wide_dtype(x), length, axis));
}

Complex ifft(const Complex& x, std::optional<std::int64_t> length, int axis) {
  const OpName name("ifft");
  return in_dtype_of(x, transformed_back(in_wide_dtype(x), length, axis));
}

Complex fft2(const Complex& x) {
  const OpName name("fft2");
  return in_dtype_of(x, fft(fft(in_wide_dtype(x), {}, -2)));
}

Complex ifft2(const Complex& x) {
  const OpName name("ifft2");
  return in_dtype_of(x, ifft(ifft(in_wide_dtype(x), {}, -2)));
}

Complex rfft(const Tensor& x, std::optional<std::int64_t> length, int axis) {
  const OpName name("rfft");
  axis = resolve_axis(axis, x.rank());
  const std::int64_t count = positive(length.value_or(x.shape()[axis]), "the length");
  const Tensor signals = as_signals(in_wide_dtype({x, x}).first, axis, count);
  return in_dtype_of({x, x}, parts_along(prim::rfft(signals), axis));
}

Tensor irfft(const Complex& x, std::optional<std::int64_t> length, int axis) {
  const OpName name("irfft");
  axis = resolve_axis(axis, x.first.rank());
  const std::int64_t count = positive(length.value_or(2 * x.first.shape()[axis] - 2), "the length");
  // A frequency that has a mirror image in the full spectrum counts twice.
  const Complex wide = in_wide_dtype(x);
  const Tensor is_alone = equal(prim::iota(DType::Int64, count / 2 + 1) * 2 % count, 0);
  const Tensor weights = (2 - astype(is_alone, wide.first.dtype())) / count;
  const auto [real, imaginary] = each_part(
      wide, [&](const Tensor& part) { return as_signals(part, axis, count / 2 + 1) * weights; });
  const Tensor signals = squeeze(prim::rfft_transposed(real, imaginary, count), -2);
  return astype(moveaxis(signals, {-1}, {axis}), dtype_of_parts(x));
}

Tensor extract_sequences(const Tensor& x, std::int64_t length, std::int64_t stride) {
  const OpName name("extract_sequences");
  const int last = resolve_axis(-1, x.rank());
  positive(length, "the length");
  positive(stride, "the stride");
  // The copy keeps a product with these from being differentiated as a convolution.
  if (length <= x.shape()[last])
    return prim::copy(prim::windows(x, {last, {length}, {stride}, {1}}));
  return zeros(joined(lengths(x.shape(), 0, last), {0, length}), x.dtype());
}

Complex stft(const Tensor& x, const Framing& framing) {
  const OpName name("stft");
  PadWidths widths(resolve_axis(-1, x.rank()) + 1);
  if (framing.center)
    widths.back() = {positive(framing.length, "the length") / 2, framing.length / 2};
  const Tensor signal = pad(astype(x, result_type({x, 1.0})), widths, PadMode::Reflect);
  const Tensor frames = extract_sequences(signal, framing.length, framing.stride);
  return rfft(framing.window ? frames * frame_weights(framing, frames.dtype()) : frames);
}

Tensor istft(const Complex& x, const Framing& framing, std::optional<std::int64_t> samples) {
  const OpName name("istft");
  const int axis = resolve_axis(-2, x.first.rank());
  const std::int64_t count = positive(x.first.shape()[axis], "the number of frames");
  positive(framing.stride, "the stride");
  if (samples.value_or(0) < 0) fail<ValueError>("cannot give ", *samples, " samples");
  Tensor frames = irfft(in_wide_dtype(x), framing.length);
  if (framing.window) {
    frames = frames * inverse_weights(frame_weights(framing, frames.dtype()), framing.stride);
  }
  const std::int64_t total = framing.length + framing.stride * (count - 1);
  const Tensor signal =
      prim::add_windows(frames, {axis, {framing.length}, {framing.stride}, {1}},
                        checked(joined(lengths(frames.shape(), 0, axis), {total})));
  const std::int64_t margin = framing.center ? framing.length / 2 : 0;
  const Tensor rest = prim::slice_axis(signal, axis, margin, total - margin);
  return astype(resized(rest, axis, samples.value_or(total - 2 * margin)), dtype_of_parts(x));
}

}  // namespace steppe::fft
