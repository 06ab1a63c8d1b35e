// Fourier transforms of any length, with NumPy's scaling: the inverse divides by the length.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "steppe/tensor.h"

namespace steppe::fft {

// The real and the imaginary parts, of one shape.
using Complex = std::pair<Tensor, Tensor>;

// With a `length`, the signal is cut or padded with zeros to have it.
Complex fft(const Complex& x, std::optional<std::int64_t> length = {}, int axis = -1);
Complex ifft(const Complex& x, std::optional<std::int64_t> length = {}, int axis = -1);
// Over the last two axes.
Complex fft2(const Complex& x);
Complex ifft2(const Complex& x);
// A real signal has length / 2 + 1 frequencies. By default `irfft` gives an even length.
Complex rfft(const Tensor& x, std::optional<std::int64_t> length = {}, int axis = -1);
Tensor irfft(const Complex& x, std::optional<std::int64_t> length = {}, int axis = -1);

// (..., n) gives (..., frames, length): all that fit, each `stride` after the one before.
Tensor extract_sequences(const Tensor& x, std::int64_t length, std::int64_t stride);

struct Framing {
  // The length of a frame, which is also the length of its transform.
  std::int64_t length = 0;
  std::int64_t stride = 0;
  // A vector that is centred in each frame and multiplies it. Empty for none.
  Tensor window;
  // Whether the signal is first extended by half a frame at each end, by reflection.
  bool center = true;
};

// The `rfft` of each frame: (..., n) gives (..., frames, length / 2 + 1).
Complex stft(const Tensor& x, const Framing& framing);
// Adds up the frames' signals. With a window, that inverts `stft` wherever a sample lies in as many
// frames as those in the middle do, and fades out beyond. `samples` cuts or pads the result.
Tensor istft(const Complex& x, const Framing& framing, std::optional<std::int64_t> samples = {});

}  // namespace steppe::fft
