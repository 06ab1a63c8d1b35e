// Products with weights as they are stored, against the reference, on every instruction set.
#include "cpu/loops.h"
#include "graph/interpreter.h"
#include "graph/prim.h"
#include "graph/primitives/quantised_dot.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

using graph::QuantisedDot;
using Formula = QuantisedDot::Formula;

// Rows for each kernel, and lengths with whole blocks, edges, and enough for several threads.
struct ProductSize {
  std::int64_t rows, depth, columns;
};
constexpr ProductSize kProductSizes[] = {{1, 131, 301}, {2, 64, 32},   {3, 7, 9},
                                         {7, 201, 75},  {4, 517, 130}, {37, 270, 77}};

class StoredProducts : public OnEveryIsa {
 protected:
  graph::Array bytes(DType dtype, const Shape& shape) {
    return dtype == DType::Int8 ? random_array(random_, {dtype, shape}, -128, 127)
                                : random_array(random_, {dtype, shape}, 0, 255);
  }

  // With the codes stored as (depth, columns) and transposed. `zeros` is Bool for none.
  void check(const ProductSize& size, DType rows, DType codes, QuantisedDot::Format format,
             std::int64_t group = 0, DType zeros = DType::Bool) {
    Shape shape{size.depth, size.columns}, table = shape;
    const std::int64_t length = shape[format.grouped_axis];
    const std::int64_t count = table[format.grouped_axis] =
        group == 0 ? 1 : (length + std::abs(group) - 1) / std::abs(group);
    if (format.packed_axis != QuantisedDot::kNotPacked) {
      format.is_odd = shape[format.packed_axis] % 2 == 1;
      shape[format.packed_axis] = (shape[format.packed_axis] + 1) / 2;
    }
    // A negative size scatters the groups.
    const graph::Array groups = random_array(random_, {DType::Int64, {length}}, 0, 0);
    for (std::int64_t i = 0; i < length && group != 0; ++i)
      groups.as<std::int64_t>()[i] = group > 0 ? i / group : draw(random_, 0, count - 1);
    const auto values = [&](DType dtype, const Shape& own) {
      return size_of(dtype) == 1 && dtype != DType::Bool
                 ? bytes(dtype, own)
                 : random_array(random_, {dtype, own}, 0.5, 2);
    };
    for (const bool turns : {false, true}) {
      const auto stored = [&](const Shape& own) { return turns ? Shape{own[1], own[0]} : own; };
      const auto product = [&](const Tensors& in) {
        const auto seen = [&](int i) { return turns ? prim::transpose(in[i], {1, 0}) : in[i]; };
        const QuantisedDot dot{format, seen(1), group != 0 ? seen(2) : Tensor(),
                               zeros != DType::Bool ? seen(3) : Tensor(),
                               count > 1 ? in[4] : Tensor()};
        return Tensors{dot.record(in[0])};
      };
      const Shape left{size.rows, size.depth};
      const graph::Arrays arguments{
          rows == DType::Int8 ? bytes(rows, left) : random_array(random_, {rows, left}, -1, 1),
          values(codes, stored(shape)), values(DType::Float32, stored(table)),
          values(zeros, stored(table)), groups};
      const compile::Program program = program_of(product, arguments);
      EXPECT_TRUE(are_close(run_on_cpu(program, arguments),
                            graph::interpret(program.graph, arguments),
                            rows == DType::Int8 ? 0 : 4e-6))
          << size.rows << " x " << size.depth << " x " << size.columns << " of " << name_of(codes)
          << (turns ? " transposed" : "") << ", packed along " << int{format.packed_axis}
          << ", groups of " << group << " along " << int{format.grouped_axis};
    }
  }
};
STEPPE_ON_EVERY_ISA(StoredProducts);

TEST_P(StoredProducts, Floats) {
  for (const ProductSize& size : kProductSizes) {
    for (const DType codes : {DType::Float32, DType::Float16, DType::BFloat16})
      check(size, DType::Float32, codes, {});
    for (const DType half : {DType::Float16, DType::BFloat16})
      check(size, DType::Float32, DType::Float32, {.rounded_to = half});
  }
}

TEST_P(StoredProducts, ScaledBytes) {
  for (const ProductSize& size : kProductSizes) {
    check(size, DType::Float32, DType::Int8, {});
    for (const std::uint8_t axis : {0, 1}) {
      check(size, DType::Float32, DType::Int8, {.grouped_axis = axis, .formula = Formula::Divides},
            1000);
      check(size, DType::Float32, DType::UInt8, {.grouped_axis = axis}, 32, DType::UInt8);
      check(size, DType::Float32, DType::Int8, {.grouped_axis = axis, .formula = Formula::AddsLast},
            32, DType::Float32);
    }
  }
}

TEST_P(StoredProducts, Nibbles) {
  for (const ProductSize& size : kProductSizes) {
    for (const std::int8_t packed : {0, 1}) {
      check(size, DType::Float32, DType::UInt8,
            {.packed_axis = packed, .high_nibble_first = true, .bias = 8});
      for (const std::uint8_t axis : {0, 1}) {
        const QuantisedDot::Format format{
            .packed_axis = packed, .flip = 8, .bias = 8, .grouped_axis = axis};
        check(size, DType::Float32, DType::Int8, format, 64, DType::Int8);
      }
    }
  }
}

TEST_P(StoredProducts, NibblesInRarerForms) {
  for (const ProductSize& size : {ProductSize{3, 133, 70}, ProductSize{35, 67, 101}}) {
    for (const std::uint8_t axis : {0, 1}) {
      QuantisedDot::Format format{.packed_axis = 1, .grouped_axis = axis};
      check(size, DType::Float32, DType::UInt8, format, 32, DType::UInt8);
      check(size, DType::Float32, DType::UInt8, format, 32);
      check(size, DType::Float32, DType::UInt8, format, 32, DType::Float32);
      check(size, DType::Float32, DType::UInt8, format, 44, DType::Int8);
      check(size, DType::Float32, DType::UInt8, format, -32, DType::Int8);
      format.formula = Formula::AddsLast;
      check(size, DType::Float32, DType::UInt8, format, 32, DType::Float32);
      format.formula = Formula::Divides;
      check(size, DType::Float32, DType::UInt8, format, 32, DType::Int8);
      format.formula = Formula::Multiplies;
      format.rounded_to = axis == 0 ? DType::BFloat16 : DType::Float16;
      check(size, DType::Float32, DType::UInt8, format, 32, DType::Int8);
    }
  }
}

TEST_P(StoredProducts, NibblesInTilesOfEveryHeight) {
  const QuantisedDot::Format format{.packed_axis = 1, .flip = 8, .bias = 8};
  for (const std::int64_t rows : {5, 6, 8, 9, 10, 11, 12, 13, 64, 65})
    check({rows, 150, 171}, DType::Float32, DType::Int8, format, 136, DType::Int8);
  check({20, 5, 14001}, DType::Float32, DType::Int8, format, 3, DType::Int8);
}

TEST_P(StoredProducts, Integers) {
  cpu::Kernels plain = cpu::kernels();
  plain.bytes_by_dot_product = nullptr;
  const std::string name = config::isa();
  const cpu::InstructionSet sets[] = {{name.c_str(), &cpu::kernels()}, {name.c_str(), &plain}};
  for (const cpu::InstructionSet& set : sets) {
    cpu::use_instruction_set(set);
    for (const DType codes : {DType::Int8, DType::UInt8}) {
      for (const ProductSize& size : kProductSizes) check(size, DType::Int8, codes, {});
    }
    check({35, 1100, 17}, DType::Int8, DType::Int8, {});
  }
  config::set_isa(name);
}

TEST_P(StoredProducts, LongLines) {
  check({16, 3, 4400}, DType::Float32, DType::Int8, {.packed_axis = 1}, 1000, DType::Int8);
  check({16, 3, 4400}, DType::Int8, DType::Int8, {});
  check({1, 3, 70000}, DType::Float32, DType::Int8, {.grouped_axis = 1}, 32);
  check({1, 17000, 3}, DType::Float32, DType::Int8, {}, 32);
}

// An infinity must not meet the zeros that fill a block up.
TEST_P(StoredProducts, FewRowsOfPlainFloats) {
  for (const DType dtype : {DType::Float32, DType::Float16, DType::BFloat16}) {
    for (const Shape& shape : {Shape{1, 1, 301, 517}, Shape{1, 5, 517, 301}, Shape{5, 2, 67, 45}}) {
      const std::int64_t batch = shape[0], rows = shape[1], depth = shape[2], columns = shape[3];
      const graph::Arrays arguments{random_array(random_, {dtype, {batch, rows, depth}}, 0.1, 1),
                                    random_array(random_, {dtype, {batch, depth, columns}}, -1, 1),
                                    random_array(random_, {dtype, {columns}}, -1, 1)};
      const double infinity = HUGE_VAL;
      graph::import_array({&infinity, DType::Float64}, dtype,
                          arguments[1].data() + arguments[1].spec.bytes() - size_of(dtype));
      const auto products = [&](const Tensors& in) {
        const Tensor turned =
            prim::transpose(prim::reshape(in[1], {batch, columns, depth}), {0, 2, 1});
        const Tensor bias = prim::broadcast(in[2], {batch, rows, columns});
        return Tensors{prim::add(prim::dot(in[0], in[1], 1, 1), bias),
                       prim::add(prim::dot(in[0], turned, 1, 1), bias)};
      };
      EXPECT_TRUE(matches_reference(products, arguments, dtype == DType::Float32 ? 4e-6 : 0x1p-7))
          << name_of(dtype) << shape[2];
    }
  }
}

}  // namespace
}  // namespace steppe::testing
