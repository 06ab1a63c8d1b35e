// Every op has a vector kernel for every dtype and layout, which gives the reference's results.
#include <cstring>

#include "cpu/loops.h"
#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/primitives/elementwise.h"
#include "graph/primitives/fourier.h"
#include "graph/primitives/matrices.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/reduction.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

using graph::Array;
using graph::Op;

template <class Fn>
void for_each_dtype(Fn fn) {
  for (int i = 0; i <= static_cast<int>(DType::Float64); ++i) fn(static_cast<DType>(i));
}

double allowance(DType dtype) {
  return !is_float(dtype) ? 0 : is_half(dtype) ? 0x1p-7 : dtype == DType::Float32 ? 4e-6 : 1e-13;
}

class KernelTable : public OnEveryIsa {
 protected:
  // All bits are random, or all but those of a small number, or of one near an end of the range.
  Array any_bits(DType dtype, std::int64_t count) {
    Array array = Array::uninitialised({dtype, {count}});
    const std::int64_t size = size_of(dtype);
    for (std::int64_t i = 0; i < count; ++i) {
      const auto small = static_cast<std::uint64_t>(draw(random_, -3, i % 2 == 0 ? 3 : 70));
      const std::uint64_t choices[] = {random_(), random_() >> draw(random_, 0, 63), small, small,
                                       (std::uint64_t{1} << (8 * size - 1)) + small};
      // The first half has runs of numbers that float64 holds.
      std::uint64_t bits = i < count / 2 && i % 32 < 16 ? random_() >> draw(random_, 13, 63)
                                                        : choices[draw(random_, 0, 4)];
      if (dtype == DType::Bool) bits &= 1;
      std::memcpy(array.data() + i * size, &bits, size);
    }
    return array;
  }
};
STEPPE_ON_EVERY_ISA(KernelTable);

TEST_P(KernelTable, HasNoGap) {
  const cpu::Kernels& table = cpu::kernels();
  for_each_dtype([&](DType dtype) {
    for (int number = static_cast<int>(Op::Neg); graph::is_elementwise(static_cast<Op>(number));
         ++number) {
      const auto op = static_cast<Op>(number);
      if (graph::plain_loop(op, dtype) == nullptr) continue;
      EXPECT_NE(table.elementwise(op, cpu::dtype_of_loop(op, dtype)), nullptr)
          << graph::primitive(op).name << " of " << name_of(dtype);
    }
    // A chain takes 16-bit floats through float32.
    for_each_dtype([&](DType to) {
      const DType first = is_half(to) ? DType::Float32 : dtype,
                  last = is_half(dtype) && !is_half(to) ? DType::Float32 : to;
      EXPECT_NE(table.cast(first, last), nullptr) << name_of(first) << " to " << name_of(last);
    });
    if (dtype == DType::Bool || is_half(dtype)) return;
    const cpu::AxisKernels* along = table.along_axis(dtype);
    ASSERT_NE(along, nullptr);
    EXPECT_TRUE(along->fold_each_row && along->fold_each_column && along->cumsum_each_row &&
                along->cumsum_each_column);
    EXPECT_TRUE(size_of(dtype) < 4 || (along->arg_max_each_row && along->arg_max_each_column));
  });
}

TEST_P(KernelTable, IntegersAreExactOverTheirWholeRange) {
  for_each_dtype([&](DType dtype) {
    const auto fn = [&](const Tensors& x) {
      Tensors results;
      for (int number = static_cast<int>(Op::Neg); number < static_cast<int>(Op::Select);
           ++number) {
        const auto op = static_cast<Op>(number);
        if (graph::plain_loop(op, dtype) != nullptr)
          results.push_back(prim::apply(op, op < Op::Add ? Tensors{x[0]} : x));
      }
      return results;
    };
    if (is_float(dtype)) return;
    EXPECT_TRUE(matches_reference(fn, {any_bits(dtype, 1001), any_bits(dtype, 1001)}, 0))
        << name_of(dtype);
  });
}

TEST_P(KernelTable, CastsSaturateAndWrap) {
  for_each_dtype([&](DType from) {
    const auto fn = [&](const Tensors& x) {
      Tensors results;
      for_each_dtype([&](DType to) {
        if (!is_float(from) || is_integer(to)) results.push_back(prim::cast(x[0], to));
      });
      return results;
    };
    EXPECT_TRUE(matches_reference(fn, {any_bits(from, 2001)}, 0)) << name_of(from);
  });
}

Tensors along_every_axis(const Tensors& x) {
  Tensors results;
  for (int axis = 0; axis < x[0].rank(); ++axis) {
    for (const Op fold : {Op::Add, Op::Mul, Op::Max, Op::Min})
      results.push_back(prim::reduce(fold, x[0], {axis}));
    results.insert(results.end(), {prim::arg_max(x[0], axis), prim::arg_max(x[0], axis, true),
                                   prim::cumsum(x[0], axis)});
  }
  return results;
}

TEST_P(KernelTable, WorksAlongShortAndLongAxes) {
  for_each_dtype([&](DType dtype) {
    for (const Shape& shape :
         {Shape{301, 2}, Shape{67, 3}, Shape{19, 5}, Shape{37, 3, 3}, Shape{9, 70, 2},
          Shape{11, 1100}, Shape{17, 21}, Shape{22001, 3}, Shape{1, 66001}, Shape{170, 401}}) {
      const Array x = random_array(random_, {dtype, shape}, is_float(dtype) ? 0.9 : 0,
                                   is_float(dtype)        ? 1.1
                                   : dtype == DType::Bool ? 1.1
                                                          : 100);
      EXPECT_TRUE(matches_reference(along_every_axis, {x}, allowance(dtype)))
          << name_of(dtype) << to_string(shape);
    }
  });
}

TEST_P(KernelTable, MovesBetweenAnyLayouts) {
  const auto fn = [](const Tensors& given) {
    const Tensor& x = given[0];
    const std::int64_t rows = x.shape()[0], columns = x.shape()[1];
    const Tensor first = prim::slice_axis(x, 1, 0, 1),
                 rest = prim::slice_axis(x, 1, 1, columns - 1);
    const Tensor top = prim::broadcast(prim::slice_axis(x, 0, 0, 1), x.shape());
    const Tensor turned = prim::transpose(x, {1, 0});
    return Tensors{turned,
                   prim::transpose(rest, {1, 0}),
                   prim::concat({turned, turned}, 1),
                   prim::concat({rest + rest, first, x * top}, 1),
                   x - prim::broadcast(first, x.shape()),
                   prim::broadcast(first, x.shape()),
                   top,
                   prim::reshape(turned, x.shape()) + x,
                   prim::slice(x, {rows - 1, columns - 1}, {-1, -1}, x.shape()),
                   prim::slice(x, {0, 0}, {1, 2}, {rows, (columns + 1) / 2}),
                   expand_dims(x, {0}) - expand_dims(prim::slice_axis(x, 0, 0, 2), {1})};
  };
  for (const DType dtype : {DType::Int8, DType::Int16, DType::Float32, DType::Float64}) {
    for (const std::int64_t columns : {2, 3, 4, 5, 7, 8, 13, 16, 33, 150}) {
      for (const std::int64_t rows : {2, 3, 16, 67, 131}) {
        EXPECT_TRUE(
            matches_reference(fn, {random_array(random_, {dtype, {rows, columns}}, 0, 100)}, 0))
            << name_of(dtype) << " " << rows << " by " << columns;
      }
    }
  }
}

TEST_P(KernelTable, MultipliesSmallMatrices) {
  const auto fn = [](const Tensors& x) {
    const Tensor product = prim::dot(x[0], x[1], 2, 1);
    return Tensors{product, prim::add(prim::dot(product, swapaxes(x[1], -1, -2), 2, 1), x[0]),
                   prim::dot(swapaxes(x[0], 0, 1), swapaxes(x[1], 0, 1), 2, 1)};
  };
  for_each_dtype([&](DType dtype) {
    for (const Shape& size :
         {Shape{3, 3, 3}, Shape{4, 4, 1}, Shape{1, 5, 1}, Shape{2, 7, 5}, Shape{8, 8, 8}}) {
      const graph::Arrays operands{random_array(random_, {dtype, {3, 13, size[0], size[1]}}, 0, 3),
                                   random_array(random_, {dtype, {3, 13, size[1], size[2]}}, 0, 3)};
      EXPECT_TRUE(matches_reference(fn, operands, 2 * allowance(dtype)))
          << name_of(dtype) << to_string(size);
    }
  });
}

TEST_P(KernelTable, MultipliesMatricesThatLieAlongTheirBatch) {
  const auto fn = [](const Tensors& x) {
    const Tensor a = prim::transpose(x[0], {2, 0, 1}), b = prim::transpose(x[0], {2, 1, 0});
    return Tensors{prim::dot(a, b, 1, 1), prim::dot(b, a, 1, 1)};
  };
  for (const DType dtype : {DType::Float32, DType::BFloat16, DType::Float64}) {
    EXPECT_TRUE(
        matches_reference(fn, {random_array(random_, {dtype, {33, 21, 11}})}, allowance(dtype)));
  }
}

TEST_P(KernelTable, TransformsSignalsOfAnyLength) {
  const auto fn = [](const Tensors& x) {
    const std::int64_t length = x[0].shape().back();
    const auto half = [&](const Tensor& part) {
      return prim::slice_axis(part, 2, 0, length / 2 + 1);
    };
    const Tensor turned = swapaxes(x[1], 0, 2);
    return Tensors{prim::fft(x[0], turned), prim::rfft(x[0]),
                   prim::rfft_transposed(half(x[0]), half(turned), length)};
  };
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    for (const std::int64_t length :
         {1, 2, 3, 4, 6, 7, 8, 15, 16, 37, 62, 74, 128, 254, 400, 1009, 1018}) {
      for (const std::int64_t count : {1, 3, 19}) {
        const graph::Arrays parts{random_array(random_, {dtype, {count, 1, length}}),
                                  random_array(random_, {dtype, {length, 1, count}})};
        EXPECT_TRUE(matches_reference(fn, parts, allowance(dtype) / 4))
            << name_of(dtype) << " " << count << " of " << length;
      }
    }
  }
}

TEST_P(KernelTable, DecomposesSmallMatrices) {
  const auto fn = [](const Tensors& x) {
    const Tensor square = prim::dot(x[0], swapaxes(x[0], -1, -2), 1, 1);
    const Tensor wide = swapaxes(x[0], -1, -2);
    Tensors results{prim::cholesky(square), prim::cholesky(x[1]), prim::solve(x[1], x[0]),
                    prim::solve_triangular(square, x[0], true),
                    prim::solve_triangular(square, x[0], false)};
    for (const Op op : {Op::Lu, Op::Svd})
      results.insert(results.end(), {graph::record(op, {x[0]}), graph::record(op, {wide})});
    results.push_back(graph::record(Op::Eigh, {x[1]}));
    return results;
  };
  for (const std::int64_t n : {1, 2, 3, 4, 7, 12, 20}) {
    const Array tall = random_array(random_, {DType::Float64, {23, n, n + 2}});
    const Array square = random_array(random_, {DType::Float64, {23, n, n}});
    // One matrix of zeros and one with a NaN leave the others alone.
    std::fill_n(tall.as<double>(), n * (n + 2), 0.0);
    square.as<double>()[2 * n * n] = std::nan("");
    EXPECT_TRUE(matches_reference(fn, {tall, square}, 1e-10)) << n;
  }
}

}  // namespace
}  // namespace steppe::testing
