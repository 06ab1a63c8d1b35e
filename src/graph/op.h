// The names of the primitives. Each one's rules are in graph/primitives/.
//
// The order matters: the predicates below, and others, test for ranges. Element-wise ops are sorted
// by their number of operands: one before Add, and two before Select. Files store names, so
// inserting an op breaks none.
#pragma once

#include <cstdint>

namespace steppe::graph {

enum class Op : std::uint8_t {
  // Sources.
  Parameter,
  Data,
  Constant,
  Iota,
  // Element-wise. All operands have the result's shape.
  Cast,
  Bitcast,
  Neg,
  Abs,
  Sign,
  Exp,
  Expm1,
  Log,
  Log1p,
  Tanh,
  Sigmoid,
  Erf,
  Sqrt,
  Sin,
  Cos,
  Floor,
  Round,
  Erfc,
  Erfinv,
  Lgamma,
  I0e,
  I1e,
  Not,
  Add,
  Sub,
  Mul,
  Div,
  MulOrZero,
  DivOrZero,
  MulAbsorbing,
  FloorDiv,
  Mod,
  Pow,
  Max,
  Min,
  Atan2,
  Polygamma,
  Gammainc,
  GammaincSlope,
  Equal,
  NotEqual,
  Less,
  LessEqual,
  And,
  Or,
  Xor,
  ShiftLeft,
  ShiftRight,
  Select,
  RandomBits,
  // Views of one operand.
  Identity,
  Broadcast,
  Reshape,
  Transpose,
  Windows,
  Slice,
  // The rest.
  Concat,
  Pad,
  AddWindows,
  PickAtMax,
  AddAtMax,
  SumProducts,
  Reduce,
  ArgMax,
  Cumsum,
  ArgSort,
  TopK,
  Dot,
  Convolve,
  Gather,
  Scatter,
  CheckIndex,
  SliceAt,
  UpdateSlice,
  AllReduce,
  Print,
  // On whole matrices.
  Cholesky,
  SolveLower,
  SolveUpper,
  Solve,
  Lu,
  Eigh,
  Eig,
  Svd,
  Fft,
  Rfft,
  RfftTransposed,
  // Several results, each picked out by a Result node.
  Scan,
  Cond,
  While,
  RowBlocks,
  Call,
  CustomGradient,
  Result,
};

inline constexpr int kOpCount = static_cast<int>(Op::Result) + 1;

constexpr bool is_elementwise(Op op) { return op >= Op::Cast && op <= Op::RandomBits; }
constexpr bool multiplies(Op op) {
  return op == Op::Mul || op == Op::MulOrZero || op == Op::MulAbsorbing;
}
constexpr bool divides(Op op) { return op == Op::Div || op == Op::DivOrZero; }
constexpr bool is_view(Op op) { return op >= Op::Identity && op <= Op::Slice; }
constexpr bool is_on_matrices(Op op) { return op >= Op::Cholesky && op <= Op::RfftTransposed; }
constexpr bool is_fourier(Op op) { return op >= Op::Fft && op <= Op::RfftTransposed; }
constexpr bool has_several_results(Op op) { return op >= Op::Scan && op <= Op::CustomGradient; }

}  // namespace steppe::graph
