#include "export/op_codes.h"

#include <algorithm>

namespace steppe::exporting {
namespace {

using graph::Op;

constexpr OpCode kCodes[] = {
    {"constant", Op::Constant, 0, kDType | kBits},
    {"iota", Op::Iota, 0, kDType | kShape},
    {"cast", Op::Cast, 1, kDType},
    {"bitcast", Op::Bitcast, 1, kDType},
    {"negative", Op::Neg, 1},
    {"abs", Op::Abs, 1},
    {"sign", Op::Sign, 1},
    {"exp", Op::Exp, 1},
    {"expm1", Op::Expm1, 1},
    {"log", Op::Log, 1},
    {"log1p", Op::Log1p, 1},
    {"tanh", Op::Tanh, 1},
    {"sigmoid", Op::Sigmoid, 1},
    {"erf", Op::Erf, 1},
    {"sqrt", Op::Sqrt, 1},
    {"sin", Op::Sin, 1},
    {"cos", Op::Cos, 1},
    {"floor", Op::Floor, 1},
    {"round", Op::Round, 1},
    {"erfc", Op::Erfc, 1},
    {"erfinv", Op::Erfinv, 1},
    {"lgamma", Op::Lgamma, 1},
    {"i0e", Op::I0e, 1},
    {"i1e", Op::I1e, 1},
    {"invert", Op::Not, 1},
    {"add", Op::Add, 2},
    {"subtract", Op::Sub, 2},
    {"multiply", Op::Mul, 2},
    {"divide", Op::Div, 2},
    {"floor_divide", Op::FloorDiv, 2},
    {"mod", Op::Mod, 2},
    {"power", Op::Pow, 2},
    {"maximum", Op::Max, 2},
    {"minimum", Op::Min, 2},
    {"arctan2", Op::Atan2, 2},
    {"polygamma", Op::Polygamma, 2},
    {"gammainc", Op::Gammainc, 2},
    {"gammainc_slope", Op::GammaincSlope, 2},
    {"equal", Op::Equal, 2},
    {"not_equal", Op::NotEqual, 2},
    {"less", Op::Less, 2},
    {"less_equal", Op::LessEqual, 2},
    {"bitwise_and", Op::And, 2},
    {"bitwise_or", Op::Or, 2},
    {"bitwise_xor", Op::Xor, 2},
    {"left_shift", Op::ShiftLeft, 2},
    {"right_shift", Op::ShiftRight, 2},
    {"where", Op::Select, 3},
    {"random_bits", Op::RandomBits, 3},
    {"identity", Op::Identity, 1},
    {"broadcast", Op::Broadcast, 1, kShape},
    {"reshape", Op::Reshape, 1, kShape},
    {"transpose", Op::Transpose, 1, kAxes},
    {"windows", Op::Windows, 1, kSliding},
    {"slice", Op::Slice, 1, kShape | kWindow},
    {"concatenate", Op::Concat, kAnyNumber, kAxis},
    {"pad", Op::Pad, 1, kShape | kWindow},
    {"add_windows", Op::AddWindows, 1, kShape | kSliding},
    {"pick_at_max", Op::PickAtMax, 2, kSliding},
    {"add_at_max", Op::AddAtMax, 2, kSliding},
    {"reduce", Op::Reduce, 1, kAxes | kFold},
    {"argmax", Op::ArgMax, 1, kAxis | kFold},
    {"cumsum", Op::Cumsum, 1, kAxis},
    {"argsort", Op::ArgSort, 1, kAxis},
    {"dot", Op::Dot, 2, kProduct},
    {"gather", Op::Gather, 2, kIndexing},
    {"scatter", Op::Scatter, 3, kFold | kIndexing},
    {"cholesky", Op::Cholesky, 1},
    {"solve_lower", Op::SolveLower, 2},
    {"solve_upper", Op::SolveUpper, 2},
    {"solve", Op::Solve, 2},
    {"lu", Op::Lu, 1},
    {"eigh", Op::Eigh, 1},
    {"eig", Op::Eig, 1},
    {"svd", Op::Svd, 1},
    {"fft", Op::Fft, 2},
    {"scan", Op::Scan, kAnyNumber, kLoop | kSequences, 1},
    {"while_loop", Op::While, kAnyNumber, kLoop, 1},
    {"cond", Op::Cond, kAnyNumber, 0, 2},
    {"multiply_or_zero", Op::MulOrZero, 2, 0, 0, 2},
    {"divide_or_zero", Op::DivOrZero, 2, 0, 0, 2},
    {"multiply_absorbing", Op::MulAbsorbing, 2, 0, 0, 2},
    {"custom_gradient", Op::CustomGradient, kAnyNumber, kIndex, 1, 2},
};

template <class Key>
const OpCode* find_by(Key OpCode::*member, Key key) {
  const OpCode* const found = std::ranges::find(kCodes, key, member);
  return found == std::end(kCodes) ? nullptr : found;
}

}  // namespace

std::span<const OpCode> op_codes() { return kCodes; }
const OpCode* find_code(Op op) { return find_by(&OpCode::op, op); }
const OpCode* find_code(std::string_view name) { return find_by(&OpCode::name, name); }

}  // namespace steppe::exporting
