#include "graph/primitives/fourier.h"

#include <algorithm>
#include <cmath>

#include "graph/message.h"
#include "graph/numerics/fourier.h"
#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/primitives/elementwise.h"

namespace steppe {

Tensor prim::fft(const Tensor& real, const Tensor& imaginary) {
  return graph::record(graph::Op::Fft, {real, imaginary});
}
Tensor prim::rfft(const Tensor& signal) { return graph::record(graph::Op::Rfft, {signal}); }
Tensor prim::rfft_transposed(const Tensor& real, const Tensor& imaginary, std::int64_t length) {
  return graph::record(graph::Op::RfftTransposed, {real, imaginary},
                       {.index = static_cast<int>(length % 2)});
}

namespace graph {
namespace {

// The length of the signal. For RfftTransposed, `index` is 1 if that length is odd.
std::int64_t signal_length(const Node& node) {
  const std::int64_t given = node.inputs[0].shape().back();
  return node.op == Op::RfftTransposed ? 2 * (given - 1) + node.attributes.index : given;
}

TensorSpec fourier_spec(const Node& node) {
  const std::string_view name = primitive(node.op).name;
  const std::size_t count = node.op == Op::Rfft ? 1 : 2;
  if (node.inputs.size() != count) throw ValueError(message(name, ": takes ", count, " operands"));
  const TensorSpec& a = node.inputs.front().spec();
  const TensorSpec& b = node.inputs.back().spec();
  const bool takes_dtype = a.dtype == DType::Float64 || a.dtype == DType::Float32;
  if (!takes_dtype || b.dtype != a.dtype) {
    throw DTypeError(message(name, ": does not take ", takes_dtype ? b.dtype : a.dtype));
  }
  if (node.attributes.index != 0 && node.attributes.index != 1) {
    throw ValueError(
        message(name, ": a length cannot leave a remainder of ", node.attributes.index));
  }
  if (a.shape.size() < 2 || a.shape != b.shape || a.shape.end()[-2] != 1 ||
      (node.op != Op::Fft && signal_length(node) < 1)) {
    throw ShapeError(message(name, ": does not take shape ", a.shape,
                             count == 2 ? message(" with ", b.shape) : ""));
  }
  TensorSpec spec = a;
  spec.shape.end()[-2] = node.op == Op::RfftTransposed ? 1 : 2;
  spec.shape.back() = node.op == Op::Rfft ? signal_length(node) / 2 + 1 : signal_length(node);
  return spec;
}

// A real signal has no imaginary part at frequency 0 or at half its length, even if it holds a NaN.
void clear_real_frequencies(std::vector<double>& imaginary) {
  imaginary[0] = 0;
  if (imaginary.size() % 2 == 0) imaginary[imaginary.size() / 2] = 0;
}

Tensor with_real_frequencies_cleared(const Tensor& imaginary, std::int64_t length) {
  const int last = imaginary.rank() - 1;
  const std::int64_t pairs = (length - 1) / 2;
  if (pairs == 0) return prim::full_like(imaginary, 0);
  Shape start(imaginary.rank(), 0);
  start[last] = 1;
  return prim::pad(prim::slice_axis(imaginary, last, 1, pairs), start, Shape(imaginary.rank(), 1),
                   imaginary.shape());
}

// All three ops run as a complex transform in float64. Exchanging the real and imaginary parts
// before and after gives the inverse transform.
void fourier_reference(const Node& node, const Arrays& inputs, const Array& out) {
  const std::int64_t length = signal_length(node), given = inputs[0].spec.shape.back();
  const std::int64_t wanted = out.spec.shape.back(), parts = out.spec.shape.end()[-2];
  const DType dtype = out.spec.dtype;
  const int exchange = node.op == Op::RfftTransposed ? 1 : 0;
  std::vector<double> values[2];
  for (std::int64_t row = 0; row * given < element_count(inputs[0].spec.shape); ++row) {
    for (int part = 0; part < 2; ++part) {
      values[part].assign(length, 0);
      if (part >= inputs.size()) continue;
      plain_cast(dtype,
                 DType::Float64)({.columns = given,
                                  .out = values[part].data(),
                                  .in = {{inputs[part].data() + row * given * size_of(dtype)}}});
    }
    if (node.op == Op::RfftTransposed) clear_real_frequencies(values[1]);
    numerics::fft(length, values[exchange].data(), values[1 - exchange].data());
    if (node.op == Op::Rfft) clear_real_frequencies(values[1]);
    for (int part = 0; part < parts; ++part) {
      plain_cast(DType::Float64,
                 dtype)({.columns = wanted,
                         .out = out.data() + (row * parts + part) * wanted * size_of(dtype),
                         .in = {{values[part].data()}}});
    }
  }
}

Tensor complex_part(const Tensor& pair, int part) {
  return prim::slice_axis(pair, pair.rank() - 2, part, 1);
}

Tensor fourier_decomposition(const Node& node, const Tensors& inputs) {
  const Tensor& real = inputs[0];
  const std::int64_t length = signal_length(node);
  if (node.op == Op::Rfft) {
    const Tensor half = prim::slice_axis(prim::fft(real, prim::full_like(real, 0)), real.rank() - 1,
                                         0, node.spec.shape.back());
    return prim::concat(
        {complex_part(half, 0), with_real_frequencies_cleared(complex_part(half, 1), length)},
        real.rank() - 2);
  }
  const auto padded = [&](const Tensor& part) {
    return prim::pad(part, Shape(part.rank(), 0), Shape(part.rank(), 1), node.spec.shape);
  };
  const Tensor imaginary = with_real_frequencies_cleared(inputs[1], length);
  return complex_part(prim::fft(padded(imaginary), padded(real)), 1);
}

// The transform's transpose is the transform, with real and imaginary parts exchanged.
Tensor fft_gradient(const Backward& b) {
  return complex_part(prim::fft(complex_part(b.cotangent, 1), complex_part(b.cotangent, 0)),
                      1 - b.operand);
}

Tensor rfft_gradient(const Backward& b) {
  return prim::rfft_transposed(complex_part(b.cotangent, 0), complex_part(b.cotangent, 1),
                               b.input().shape().back());
}

Tensor rfft_transposed_gradient(const Backward& b) {
  return complex_part(prim::rfft(b.cotangent), b.operand);
}

std::vector<Split> fourier_splits(const Node& node) {
  const int rank = static_cast<int>(node.spec.shape.size());
  return aligned_splits(node, {rank - 2, rank - 1});
}

Cost fourier_cost(const Node& node) {
  const auto length = static_cast<double>(signal_length(node));
  return {.elements =
              static_cast<double>(element_count(node.spec.shape)) * (4 + std::log2(length + 1))};
}

}  // namespace

void define_fourier(PrimitiveTable& table) {
  const auto enter = [&](Op op, std::string_view name, Tensor (*gradient)(const Backward&),
                         const Coding& coding) {
    table[op] = {name,     fourier_spec,   fourier_reference,
                 gradient, fourier_splits, vectorize_by_fields,
                 coding,   fourier_cost,   op == Op::Fft ? nullptr : fourier_decomposition};
  };
  enter(Op::Fft, "fft", fft_gradient, {1, 2});
  enter(Op::Rfft, "rfft", rfft_gradient, {3, 1});
  enter(Op::RfftTransposed, "rfft_transposed", rfft_transposed_gradient, {3, 2, field::kIndex});
}

}  // namespace graph
}  // namespace steppe
