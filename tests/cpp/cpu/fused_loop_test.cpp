#include <cstring>
#include <random>

#include "cpu/jit/loop_writer.h"
#include "cpu/loops.h"
#include "steppe/config.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

using cpu::jit::Formula;
using graph::Op;

// Rows with a gap after each, in which a stray write shows.
struct Rectangle {
  std::vector<std::byte> bytes;
  std::int64_t row_elements;
};

// A random Formula, with the results of its ops' own loops on random inputs.
class FormulaTrial {
 public:
  FormulaTrial(unsigned seed, std::int64_t columns) : rng_(seed), columns_(columns) {
    using enum DType;
    dtypes_ = seed % 3 == 0 ? std::vector{Float64, Float64, Bool}
                            : std::vector{Float32,  Float32, Int32, UInt32, Bool,
                                          BFloat16, Float16, UInt8, Int8};
    add_input(dtypes_[0]);
    while (formula_.operations.size() < 2 + seed % (cpu::jit::kMostLive - 1)) add_operation();
  }

  void expect_the_same_bits() {
    std::vector<Rectangle> found = expected_;
    for (const Formula::Operation& operation : formula_.operations)
      std::ranges::fill(found[operation.out].bytes, kUntouched);
    std::vector<cpu::jit::Operand> operands;
    for (std::size_t i = 0; i < found.size(); ++i) {
      Formula::Value& value = formula_.values[i];
      value.operand = static_cast<int>(i);
      operands.push_back({found[i].bytes.data(), found[i].row_elements * size_of(value.dtype)});
    }
    cpu::jit::fused_loop(formula_)->run(operands.data(), kRows, columns_);
    for (const Formula::Operation& operation : formula_.operations) {
      const DType dtype = formula_.values[operation.out].dtype;
      ASSERT_EQ(with_one_nan(found[operation.out], dtype),
                with_one_nan(expected_[operation.out], dtype))
          << "op " << static_cast<int>(operation.op) << " to " << static_cast<int>(dtype);
    }
  }

 private:
  static constexpr std::int64_t kRows = 3;
  static constexpr std::byte kUntouched{0x5A};

  int add_value(DType dtype, bool repeats) {
    const std::int64_t row = repeats ? 1 : columns_ + 3;
    formula_.values.push_back({dtype, -1, repeats});
    expected_.push_back({std::vector(kRows * row * size_of(dtype), kUntouched), row});
    return static_cast<int>(expected_.size()) - 1;
  }

  int add_input(DType dtype) {
    const int value = add_value(dtype, rng_() % 4 == 0);
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const double special[] = {0,          -0.0, 1,   -1,   kInfinity, -kInfinity, std::nan(""),
                              1.00390625, 7e4,  2.5, -0.5, -128.5,    200.5};
    std::vector<std::byte>& bytes = expected_[value].bytes;
    for (std::size_t at = 0; at < bytes.size(); at += size_of(dtype)) {
      const double number = rng_() % 3 == 0 ? special[rng_() % std::size(special)]
                                            : std::normal_distribution<>(0, 3)(rng_);
      const std::uint64_t bits = dtype == DType::Bool ? rng_() % 2
                                 : rng_() % 2         ? rng_()
                                                      : rng_() % 3;
      std::memcpy(&bytes[at], &bits, size_of(dtype));
      if (is_float(dtype))
        cpu::cast_loop(DType::Float64, dtype)({.out = &bytes[at], .in = {{&number}}});
    }
    return value;
  }

  int some_value(DType dtype) {
    std::vector<int> choices;
    for (int i = 0; i < formula_.values.size(); ++i) {
      if (formula_.values[i].dtype == dtype) choices.push_back(i);
    }
    const bool adds = choices.empty() || (rng_() % 3 == 0 && formula_.values.size() < 12);
    return adds ? add_input(dtype) : choices[rng_() % choices.size()];
  }

  void add_operation() {
    const DType from = dtypes_[rng_() % dtypes_.size()];
    DType to = dtypes_[rng_() % dtypes_.size()];
    const std::span<const Op> ops = cpu::jit::fusable_ops(from);
    Op op = from == to ? Op::Identity : Op::Cast;
    graph::TileLoop loop = cpu::cast_loop(from, to);
    if (!ops.empty() && rng_() % 4 != 0) {
      op = ops[rng_() % ops.size()];
      to = op >= Op::Equal && op <= Op::LessEqual ? DType::Bool : from;
      loop = cpu::elementwise_loop(op, from);
    } else if (!cpu::jit::is_fusable_cast(from, to)) {
      return;
    }
    const int inputs = op == Op::Select ? 3 : op >= Op::Add && op < Op::Select ? 2 : 1;
    Formula::Operation operation{op, -1, {-1, -1, -1}};
    for (int i = 0; i < inputs; ++i)
      operation.in[i] = some_value(op == Op::Select && i == 0 ? DType::Bool : from);
    operation.out = add_value(to, false);
    Rectangle& out = expected_[operation.out];
    graph::Tile tile{kRows, columns_, out.bytes.data(), out.row_elements};
    for (int i = 0; i < inputs; ++i) {
      const Rectangle& in = expected_[operation.in[i]];
      tile.in[i] = {in.bytes.data(), in.row_elements, in.row_elements == 1 ? 0 : 1};
    }
    loop(tile);
    formula_.operations.push_back(operation);
  }

  // Which of two NaNs an instruction passes on depends on the order of its operands.
  static std::vector<std::byte> with_one_nan(Rectangle values, DType dtype) {
    for (std::size_t at = 0; is_float(dtype) && at < values.bytes.size(); at += size_of(dtype)) {
      double number = 0;
      cpu::cast_loop(dtype, DType::Float64)({.out = &number, .in = {{&values.bytes[at]}}});
      if (std::isnan(number)) std::memset(&values.bytes[at], 0xFF, size_of(dtype));
    }
    return values.bytes;
  }

  std::mt19937 rng_;
  std::int64_t columns_;
  std::vector<DType> dtypes_;
  Formula formula_;
  std::vector<Rectangle> expected_;
};

TEST(FusedLoop, GivesTheBitsOfTheSeparateLoops) {
  const std::string chosen = config::isa();
  for (const std::string& isa : config::available_isas()) {
    config::set_isa(isa);
    const bool is_generated = isa.starts_with("avx");
    ASSERT_EQ(cpu::jit::vector_bytes() > 0, is_generated);
    for (unsigned seed = 0; is_generated && seed < 3000 && !HasFailure(); ++seed) {
      SCOPED_TRACE(seed);
      FormulaTrial(seed, 1 + seed % 53).expect_the_same_bits();
    }
  }
  config::set_isa(chosen);
}

}  // namespace
}  // namespace steppe::testing
