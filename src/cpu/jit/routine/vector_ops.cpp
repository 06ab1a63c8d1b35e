#include "cpu/jit/routine/vector_ops.h"

#include <algorithm>
#include <bit>

#include "cpu/jit/instructions.h"

namespace steppe::cpu::jit {
namespace {

using graph::Op;

constexpr Vex kAndNot{0, 1, 0x55}, kAddProduct{1, 2, 0xB8};
constexpr Vex kAddLong{1, 1, 0xD4, true}, kSubLong{1, 1, 0xFB, true}, kEqualLong{1, 2, 0x29, true},
    kMulLowHalves{1, 1, 0xF4, true};
constexpr Vex kFloatsToDoubles{0, 1, 0x5A}, kDoublesToFloats{1, 1, 0x5A, true},
    kIntsToDoubles{2, 1, 0xE6}, kIntsToLongs{1, 2, 0x25}, kUnsignedToLongs{1, 2, 0x35};
constexpr Vex kShuffleWords{1, 1, 0x70}, kPermuteWords{1, 2, 0x36}, kMergeWords{1, 3, 0x02};

bool is_long(DType dtype) { return size_of(dtype) == 8; }
std::uint64_t sign_of(DType dtype) { return std::uint64_t{1} << (8 * size_of(dtype) - 1); }

Vex of_floats(Vex instruction, DType dtype) {
  return {static_cast<std::uint8_t>(is_long(dtype) ? 1 : instruction.prefix), instruction.map,
          instruction.opcode, is_long(dtype)};
}

}  // namespace

bool fits_lanes(DType dtype) { return dtype == DType::Bool || size_of(dtype) >= 4; }

bool has_instructions(Op op, DType dtype) {
  using enum Op;
  static constexpr Op kOnAll[] = {Neg,   Add,      Sub,  Mul,       Max, Min, Select, Not,
                                  Equal, NotEqual, Less, LessEqual, And, Or,  Xor,    Abs};
  static constexpr Op kOnFloats[] = {Sign, Sqrt,      Floor,     Round,
                                     Div,  MulOrZero, DivOrZero, MulAbsorbing};
  return std::ranges::count(kOnAll, op) > 0 ||
         (is_float(dtype) && std::ranges::count(kOnFloats, op) > 0);
}

bool has_instructions(DType from, DType to) {
  if (from == DType::Bool || from == DType::Int32) return size_of(to) >= 4;
  return is_float(from) == is_float(to) && size_of(to) > 1 &&
         (is_float(to) || size_of(to) > size_of(from));
}

Value VectorOps::repeated(DType dtype, std::uint64_t bits) {
  Words words;
  for (std::size_t i = 0; i < words.size(); ++i)
    words[i] = static_cast<std::uint32_t>(is_long(dtype) ? bits >> i % 2 * 32 : bits);
  return routine_.constant(words, width_);
}

Value VectorOps::number(DType dtype, double value) {
  if (!is_float(dtype)) return repeated(dtype, static_cast<std::int64_t>(value));
  return repeated(dtype, is_long(dtype) ? std::bit_cast<std::uint64_t>(value)
                                        : std::bit_cast<std::uint32_t>(static_cast<float>(value)));
}

Value VectorOps::emit(Vex vex, Value a, Value b, int latency, int immediate) {
  return routine_.compute(
      {Routine::Kind::Compute, width_, vex, {a, b, kNoValue}, immediate, false, latency});
}

Value VectorOps::either_way(Vex vex, Value a, Value b, int latency) {
  const auto [first, second] = std::minmax(a, b);
  return routine_.compute(
      {Routine::Kind::Compute, width_, vex, {first, second, kNoValue}, -1, true, latency});
}

Value VectorOps::compare(Vex vex, Value a, Value b, int predicate) {
  const int latency = width_ == Width::Zmm ? 5 : 2;
  return routine_.compute(
      {Routine::Kind::Compare, width_, vex, {a, b, kNoValue}, predicate, false, latency});
}

Value VectorOps::select(Value flag, Value if_true, Value if_false) {
  if (if_true == if_false) return if_true;
  if (width_ != Width::Zmm)
    return routine_.compute({Routine::Kind::Blend, width_, {}, {flag, if_true, if_false}});
  constexpr int kSecondChooses = 0xB8;  // The truth table of `b ? c : a`.
  return routine_.compute(
      {Routine::Kind::Update, width_, kTernary, {flag, if_true, if_false}, kSecondChooses});
}

Value VectorOps::inverted(Value x) { return either_way(kXor, x, number(DType::Int32, -1)); }

Value VectorOps::apply(Op op, DType dtype, std::span<const Value> in) {
  const Value a = in.front(), b = in.back();
  switch (op) {
    case Op::Select: return select(a, in[1], b);
    case Op::Not: return inverted(a);
    case Op::And: return either_way(kAnd, a, b);
    case Op::Or: return either_way(kOr, a, b);
    case Op::Xor: return either_way(kXor, a, b);
    default: break;
  }
  if (dtype == DType::Bool) return on_bools(op, a, b);
  return is_float(dtype) ? on_floats(op, dtype, a, b) : on_integers(op, dtype, a, b);
}

Value VectorOps::on_floats(Op op, DType dtype, Value a, Value b) {
  const auto holds = [&](Value x, Predicate predicate, Value y) {
    return compare(of_floats(kCompare, dtype), x, y, predicate);
  };
  const auto unless_zero = [&](Value x, Value result) {
    return either_way(kAnd, result, holds(x, kNe, number(dtype, 0)));
  };
  const auto sign = [&] { return repeated(dtype, sign_of(dtype)); };
  switch (op) {
    case Op::Neg: return either_way(kXor, a, sign());
    case Op::Abs: return emit(kAndNot, sign(), a);
    case Op::Sign:
      return select(holds(number(dtype, 0), kLt, on_floats(Op::Abs, dtype, a, a)),
                    either_way(kOr, either_way(kAnd, a, sign()), number(dtype, 1)), a);
    case Op::Sqrt: return emit(of_floats(kSqrt, dtype), kNoValue, a, 20);
    case Op::Floor:
    case Op::Round:
      return emit(is_long(dtype) ? kRoundDoubles : kRoundFloats, kNoValue, a, 3,
                  op == Op::Floor ? kDownwards : kToNearestEven);
    case Op::Add: return either_way(of_floats(kAdd, dtype), a, b);
    case Op::Sub: return emit(of_floats(kSub, dtype), a, b);
    case Op::Mul: return either_way(of_floats(kMul, dtype), a, b, 3);
    case Op::Div: return emit(of_floats(kDiv, dtype), a, b, 13);
    case Op::MulOrZero: return unless_zero(a, on_floats(Op::Mul, dtype, a, b));
    case Op::DivOrZero: return unless_zero(a, on_floats(Op::Div, dtype, a, b));
    case Op::MulAbsorbing: return unless_zero(b, on_floats(Op::MulOrZero, dtype, a, b));
    case Op::Equal: return holds(a, kEq, b);
    case Op::NotEqual: return holds(a, kNe, b);
    case Op::Less: return holds(a, kLt, b);
    case Op::LessEqual: return holds(a, kLe, b);
    default:
      // The instruction gives b if either is NaN.
      return select(holds(a, kUnordered, a), a,
                    emit(of_floats(op == Op::Max ? kMax : kMin, dtype), a, b));
  }
}

Value VectorOps::on_integers(Op op, DType dtype, Value a, Value b) {
  const bool is_signed = dtype == DType::Int32 || dtype == DType::Int64;
  const auto less = [&](Value x, Value y) {
    for (Value* side : {&x, &y}) {
      if (!is_signed) *side = either_way(kXor, *side, repeated(dtype, sign_of(dtype)));
    }
    return compare(is_long(dtype) ? kGreaterLong : kGreaterInt, y, x);
  };
  const auto swapped_halves = [&](Value x) { return emit(kShuffleWords, kNoValue, x, 2, 0xB1); };
  switch (op) {
    case Op::Neg: return on_integers(Op::Sub, dtype, number(dtype, 0), a);
    case Op::Abs: return select(less(a, number(dtype, 0)), on_integers(Op::Neg, dtype, a, a), a);
    case Op::Add: return either_way(is_long(dtype) ? kAddLong : kAddInt, a, b);
    case Op::Sub: return emit(is_long(dtype) ? kSubLong : kSubInt, a, b);
    case Op::Mul: {
      if (!is_long(dtype)) return either_way(kMulInt, a, b, 3);
      // The cross products of low and high halves contribute only to the high half.
      const Value mixed = either_way(kMulInt, a, swapped_halves(b), 3);
      const Value high = either_way(kAnd, either_way(kAddInt, mixed, swapped_halves(mixed)),
                                    repeated(dtype, ~std::uint64_t{0} << 32));
      return either_way(kAddLong, either_way(kMulLowHalves, a, b, 3), high);
    }
    case Op::Max: return select(less(b, a), a, b);
    case Op::Min: return select(less(a, b), a, b);
    case Op::Equal: return compare(is_long(dtype) ? kEqualLong : kEqualInt, a, b);
    case Op::NotEqual: return inverted(on_integers(Op::Equal, dtype, a, b));
    case Op::Less: return less(a, b);
    default: return inverted(less(b, a));
  }
}

Value VectorOps::on_bools(Op op, Value a, Value b) {
  switch (op) {
    case Op::Abs: return a;
    case Op::Add:
    case Op::Max: return either_way(kOr, a, b);
    case Op::Mul:
    case Op::Min: return either_way(kAnd, a, b);
    case Op::Equal: return inverted(either_way(kXor, a, b));
    case Op::NotEqual: return either_way(kXor, a, b);
    case Op::Less: return emit(kAndNot, a, b);
    default: return either_way(kOr, inverted(a), b);
  }
}

Value VectorOps::multiply_add(DType dtype, Value a, Value b, Value c) {
  return routine_.compute(
      {Routine::Kind::Update, width_, of_floats(kAddProduct, dtype), {a, b, c}, -1, true, 4});
}

Value VectorOps::cast(DType from, DType to, Value x) {
  if (from == DType::Bool) return either_way(kAnd, x, number(to, 1));
  const Vex instruction = from == DType::Float32   ? kFloatsToDoubles
                          : from == DType::Float64 ? kDoublesToFloats
                          : from == DType::UInt32  ? kUnsignedToLongs
                          : to == DType::Float32   ? kFromInt
                          : to == DType::Float64   ? kIntsToDoubles
                                                   : kIntsToLongs;
  return emit(instruction, kNoValue, x, 4);
}

Value VectorOps::permute(Value x, const Words& from) {
  const int count = bytes_of(width_) / 4;
  const std::uint32_t furthest = *std::max_element(from.begin(), from.begin() + count);
  if (width_ == Width::Xmm && furthest < 4) {
    return emit(kShuffleWords, kNoValue, x, 2,
                static_cast<int>(from[0] | from[1] << 2 | from[2] << 4 | from[3] << 6));
  }
  const Width width = std::max({width_, Width::Ymm, width_for(4 * static_cast<int>(furthest) + 4)});
  return VectorOps(routine_, width).emit(kPermuteWords, routine_.constant(from, width), x, 5);
}

Value VectorOps::merge(unsigned bits, Value if_set, Value otherwise) {
  if (width_ != Width::Zmm) return emit(kMergeWords, otherwise, if_set, 2, static_cast<int>(bits));
  Words flags;
  for (std::size_t i = 0; i < flags.size(); ++i) flags[i] = 0 - (bits >> i & 1);
  return select(routine_.constant(flags, width_), if_set, otherwise);
}

Value VectorOps::flags_of_bytes(Value bytes) {
  return compare(kGreaterInt, emit(kBytesToInts, kNoValue, bytes, 4), number(DType::Int32, 0));
}

Value VectorOps::bytes_of_flags(Value flags) {
  const Value halves = emit(kPackSigned, flags, flags);
  return either_way(kAnd, emit(kPackBytes, halves, halves), repeated(DType::Int32, 0x01010101));
}

}  // namespace steppe::cpu::jit
