// Every kernel against the reference, on every instruction set, at awkward sizes.
#include <cmath>

#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/primitives/elementwise.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

using graph::Array;
using graph::Arrays;
using graph::Op;

constexpr DType kFloats[] = {DType::Float16, DType::BFloat16, DType::Float32, DType::Float64};

std::vector<DType> all_dtypes() {
  std::vector<DType> dtypes;
  for (int i = 0; i <= static_cast<int>(DType::Float64); ++i)
    dtypes.push_back(static_cast<DType>(i));
  return dtypes;
}

// A 16-bit result is a rounded float32 one, so the kernels' small errors may move it by one place.
double tolerance(DType dtype) {
  switch (dtype) {
    case DType::Float64: return 1e-13;
    case DType::Float32: return 4e-6;
    case DType::Float16: return 0x1p-10;
    case DType::BFloat16: return 0x1p-7;
    default: return 0;
  }
}

class Kernels : public OnEveryIsa {
 protected:
  // Floats get a NaN and both infinities, where there is room.
  Array awkward_values(const TensorSpec& spec) {
    Array array = random_array(random_, spec, is_unsigned(spec.dtype) ? 0 : -4,
                               is_float(spec.dtype) ? 4 : 40);
    const std::int64_t count = element_count(spec.shape);
    for (const double special : {std::nan(""), HUGE_VAL, -HUGE_VAL, 0.0}) {
      if (!is_float(spec.dtype) || count < 16) break;
      graph::import_array({&special, DType::Float64}, spec.dtype,
                          array.data() + draw(random_, 0, count - 1) * size_of(spec.dtype));
    }
    return array;
  }
};
STEPPE_ON_EVERY_ISA(Kernels);

// The op on whole operands, and with each of them repeated along rows, along columns, and reversed.
Tensors on_every_layout(Op op, const Tensors& operands) {
  const Shape shape = operands[0].shape();
  Tensors results{prim::apply(op, operands)};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    for (const Tensor& view :
         {prim::slice_axis(operands[i], 0, 0, 1), prim::slice_axis(operands[i], 1, 0, 1),
          prim::slice(operands[i], {0, shape[1] - 1}, {1, -1}, shape)}) {
      Tensors changed = operands;
      changed[i] = prim::broadcast(view, shape);
      results.push_back(prim::apply(op, changed));
    }
  }
  return results;
}

TEST_P(Kernels, Elementwise) {
  for (Op op = Op::Neg; graph::is_elementwise(op); op = static_cast<Op>(static_cast<int>(op) + 1)) {
    for (const DType dtype : all_dtypes()) {
      if (graph::plain_loop(op, dtype) == nullptr) continue;
      for (const Shape& shape : {Shape{3, 1}, Shape{2, 7}, Shape{3, 67}}) {
        Arrays operands;
        for (int i = 0; i < (op < Op::Add ? 1 : op < Op::Select ? 2 : 3); ++i) {
          operands.push_back(
              awkward_values({op == Op::Select && i == 0 ? DType::Bool : dtype, shape}));
        }
        EXPECT_TRUE(matches_reference([&](const Tensors& x) { return on_every_layout(op, x); },
                                      operands, tolerance(dtype)))
            << graph::primitive(op).name;
      }
    }
  }
}

TEST_P(Kernels, EveryLengthOfATail) {
  for (const DType dtype : {DType::Float32, DType::Float64, DType::Int32}) {
    for (std::int64_t length = 1; length <= 70; ++length) {
      const auto fn = [](const Tensors& x) {
        const Tensor flag = prim::less(x[0], x[1]);
        return Tensors{flag, prim::apply(Op::Not, {flag}), prim::select(flag, x[0], x[1]), x[0]};
      };
      EXPECT_TRUE(matches_reference(
          fn, {awkward_values({dtype, {length}}), awkward_values({dtype, {length}})}, 0));
    }
  }
}

TEST_P(Kernels, ChainsOverManyTiles) {
  const auto fn = [](const Tensors& x) {
    const Tensor row = prim::broadcast(prim::slice_axis(x[0], 1, 0, 1), x[0].shape());
    const Tensor gated = prim::mul(prim::apply(Op::Tanh, {prim::add(x[0], row)}), x[0]);
    return Tensors{gated, prim::transpose(prim::sub(gated, row), {2, 0, 1})};
  };
  for (const Shape& shape : {Shape{5, 3, 2500}, Shape{3, 700, 9}, Shape{41, 37, 33}}) {
    EXPECT_TRUE(matches_reference(fn, {random_array(random_, {DType::Float32, shape})}, 1e-6));
  }
}

TEST_P(Kernels, Casts) {
  for (const DType from : all_dtypes()) {
    const auto fn = [](const Tensors& x) {
      Tensors results;
      for (const DType to : all_dtypes()) results.push_back(prim::cast(x[0], to));
      return results;
    };
    for (const std::int64_t length : {1, 15, 131}) {
      EXPECT_TRUE(matches_reference(fn, {awkward_values({from, {length}})}, 0)) << name_of(from);
    }
  }
}

TEST_P(Kernels, EverySixteenBitValueAndEveryTieIsCastExactly) {
  for (const DType dtype : {DType::Float16, DType::BFloat16}) {
    const Array all = Array::uninitialised({dtype, {1 << 16}});
    for (int bits = 0; bits < 1 << 16; ++bits) all.as<std::uint16_t>()[bits] = bits;
    const Array ties = Array::uninitialised({DType::Float32, {1 << 19}});
    for (std::uint32_t i = 0; i < 1 << 19; ++i) ties.as<std::uint32_t>()[i] = i << 12;
    const auto fn = [&](const Tensors& x) {
      return Tensors{prim::cast(x[0], DType::Float32), prim::cast(x[1], dtype)};
    };
    EXPECT_TRUE(matches_reference(fn, {all, ties}, 0));
  }
}

// a * b, with each operand and the result stored either way round, and with addends.
Tensors products_in_every_layout(const Tensors& x) {
  const auto flipped = [](const Tensor& matrix) { return prim::transpose(matrix, {1, 0}); };
  const auto product = [](const Tensor& a, const Tensor& b) { return prim::dot(a, b, 0, 1); };
  const Tensor bias = prim::broadcast(prim::slice_axis(x[4], 0, 0, 1), x[4].shape());
  return {product(x[0], x[1]), prim::add(product(flipped(x[2]), x[1]), bias),
          prim::add(product(x[0], flipped(x[3])), x[4]),
          flipped(product(flipped(x[2]), flipped(x[3])))};
}

TEST_P(Kernels, Products) {
  std::vector<Shape> sizes{{1, 300, 1},   {1, 70, 200},   {200, 70, 1},   {13, 530, 17},
                           {7, 1031, 20}, {101, 33, 410}, {300, 20, 130}, {600, 3, 200},
                           {5, 1, 9},     {37, 70, 3},    {64, 600, 2},   {300, 70, 830}};
  for (std::int64_t m = 1; m <= 17; ++m) sizes.push_back({m, m + 1, 4 * m + 1});
  for (std::int64_t n = 1; n <= 66; ++n) sizes.push_back({n % 9 + 2, 5, n});
  for (const DType dtype : kFloats) {
    for (const Shape& size : sizes) {
      const std::int64_t m = size[0];
      const std::int64_t k = size[1];
      const std::int64_t n = size[2];
      Arrays operands;
      for (const Shape& shape : {Shape{m, k}, Shape{k, n}, Shape{k, m}, Shape{n, k}, Shape{m, n}}) {
        operands.push_back(random_array(random_, {dtype, shape}));
      }
      EXPECT_TRUE(matches_reference(products_in_every_layout, operands, tolerance(dtype)))
          << to_string(size);
    }
  }
}

TEST_P(Kernels, ALargeAddendSwallowsNoTermOfAProduct) {
  const auto fn = [](const Tensors& x) {
    return Tensors{prim::add(x[2], prim::dot(x[0], x[1], 0, 1))};
  };
  const auto filled = [&](const Shape& shape, double value) {
    return random_array(random_, {DType::Float32, shape}, value, value);
  };
  for (const std::int64_t m : {1, 40}) {
    for (const std::int64_t n : {1, 8, 2100}) {
      EXPECT_TRUE(matches_reference(
          fn, {filled({m, 256}, 1), filled({256, n}, 1), filled({m, n}, 1e9)}, 1e-8))
          << m << " x " << n;
    }
  }
}

TEST_P(Kernels, ProductsWithSeveralAxesAndOfEveryDType) {
  const auto fn = [](const Tensors& x) {
    const Tensor moved = prim::transpose(x[0], {1, 0, 2, 3});
    const Tensor strided = prim::slice(x[1], {0, 0, 0, 0}, {1, 1, 1, 2}, {3, 5, 19, 4});
    return Tensors{
        prim::dot(x[0], x[1], 2, 1), prim::dot(x[0], strided, 2, 1),
        prim::dot(moved, prim::transpose(x[1], {2, 1, 0, 3}), 0, 1),
        prim::dot(prim::transpose(x[0], {2, 1, 3, 0}), prim::transpose(x[1], {1, 2, 0, 3}), 0, 3)};
  };
  for (const DType dtype : all_dtypes()) {
    const Arrays operands{random_array(random_, {dtype, {3, 5, 11, 19}}, 0, 3),
                          random_array(random_, {dtype, {3, 5, 19, 7}}, 0, 3)};
    EXPECT_TRUE(matches_reference(fn, operands, tolerance(dtype))) << name_of(dtype);
  }
}

TEST_P(Kernels, Reductions) {
  const auto fn = [](const Tensors& given) {
    Tensors results;
    for (const Tensor& x : {given[0], prim::transpose(given[0], {2, 0, 1})}) {
      for (const std::vector<int>& axes : {std::vector{0}, {1}, {2}, {0, 2}, {1, 2}, {0, 1, 2}}) {
        for (const Op fold : {Op::Add, Op::Max, Op::Min})
          results.push_back(prim::reduce(fold, x, axes));
      }
      for (int axis = 0; axis < 3; ++axis) {
        results.insert(results.end(), {prim::arg_max(x, axis), prim::arg_max(x, axis, true),
                                       prim::cumsum(x, axis), prim::arg_sort(x, axis)});
      }
    }
    return results;
  };
  for (const DType dtype : {DType::Float32, DType::Float64, DType::Int32, DType::Bool}) {
    for (const Shape& shape : {Shape{1, 1, 3}, Shape{3, 5, 17}, Shape{2, 300, 7}, Shape{2, 70, 131},
                               Shape{1, 2, 4500}}) {
      EXPECT_TRUE(matches_reference(fn, {awkward_values({dtype, shape})}, tolerance(dtype)))
          << to_string(shape);
      EXPECT_TRUE(
          matches_reference(fn, {random_array(random_, {dtype, shape}, -3, -1)}, tolerance(dtype)));
    }
  }
}

TEST_P(Kernels, LongSumsStayAccurate) {
  const auto fn = [](const Tensors& x) {
    return Tensors{prim::reduce(Op::Add, x[0], {0}), prim::reduce(Op::Add, x[0], {0, 1})};
  };
  EXPECT_TRUE(matches_reference(
      fn, {random_array(random_, {DType::Float32, {500'000, 2}}, 0.1, 0.1001)}, 1e-6));
}

TEST_P(Kernels, GatherAndScatter) {
  for (const DType dtype : {DType::Float32, DType::Float64, DType::Int16}) {
    for (const std::int64_t width : {1, 2, 33, 700}) {
      const auto fn = [](const Tensors& x) {
        const Tensor rows = prim::gather(x[0], x[1], {.batch = 1});
        Tensors results{rows, prim::gather(prim::transpose(x[0], {1, 0, 2}), x[1], {})};
        for (const Op fold : {Op::Identity, Op::Add, Op::Mul, Op::Max, Op::Min}) {
          results.push_back(prim::scatter(fold, x[0], x[1], x[2], {.batch = 1}));
        }
        return results;
      };
      const Arrays operands{
          random_array(random_, {dtype, {3, 9, width}}, -2, 2),
          random_array(random_, {width == 2 ? DType::Int64 : DType::Int32, {3, 20}}, -9, 9),
          random_array(random_, {dtype, {3, 20, width}}, -2, 2)};
      EXPECT_TRUE(matches_reference(fn, operands, tolerance(dtype))) << width;
    }
  }
}

TEST_P(Kernels, EmptyOperands) {
  const auto fn = [](const Tensors& x) {
    return Tensors{prim::dot(x[0], prim::transpose(x[0], {1, 0}), 0, 1),
                   prim::reduce(Op::Add, x[0], {1}),
                   prim::reduce(Op::Mul, x[0], {1}),
                   prim::concat({x[0], x[1]}, 1),
                   prim::neg(x[0]),
                   x[0],
                   prim::pad(x[0], {0, 0}, {1, 1}, {3, 2}),
                   prim::cumsum(x[0], 0)};
  };
  EXPECT_TRUE(matches_reference(fn,
                                {random_array(random_, {DType::Float32, {3, 0}}),
                                 random_array(random_, {DType::Float32, {3, 2}})},
                                0));
}

}  // namespace
}  // namespace steppe::testing
