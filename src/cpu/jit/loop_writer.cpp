// A lane has 4 or 8 bytes. It holds a bool as all ones or zeros, and a 16-bit float as a float32.
#include "cpu/jit/loop_writer.h"

#include <algorithm>
#include <bit>

#include "cpu/jit/instructions.h"

namespace steppe::cpu::jit {
namespace {

using graph::Op;

enum Direction : std::uint8_t { kRight = 2, kLeft = 6 };

enum Constant : std::uint8_t {
  kZeros,
  kOnes,
  kSign32,
  kSign64,
  kOne32,
  kOne64,
  kLowBit,
  kLowBitOfBytes,
  kUnderHalf,
  kQuiet,
  kHighHalf,
  kLeastInt8,
  kMostInt8,
  kMostUInt8,
};
using ConstantVector = std::array<std::uint64_t, 8>;
constexpr ConstantVector of_longs(std::uint64_t bits) {
  return {bits, bits, bits, bits, bits, bits, bits, bits};
}
constexpr ConstantVector of_ints(std::uint64_t bits) { return of_longs(bits << 32 | bits); }
constexpr ConstantVector of_float(float x) { return of_ints(std::bit_cast<std::uint32_t>(x)); }
alignas(64) constexpr ConstantVector kConstants[] = {
    of_ints(0),           of_ints(0xFFFFFFFF), of_ints(0x80000000),
    of_longs(1ULL << 63), of_ints(0x3F800000), of_longs(0x3FF0000000000000),
    of_ints(1),           of_ints(0x01010101), of_ints(0x7FFF),
    of_ints(0x400000),    of_ints(0xFFFF0000), of_float(-128),
    of_float(127),        of_float(255)};

// The function's arguments are the operands, the rows and the columns. Operands that get none of
// kPointers are loaded into kRax at each use.
constexpr Gpr kOperands = kRdi, kRows = kRsi, kColumns = kRdx, kColumn = kRcx, kWholeColumns = kR8,
              kConstantTable = kR9;
constexpr Gpr kPointers[] = {kR10, kR11, kRbx, kRbp, kR12, kR13, kR14, kR15};
constexpr int kPointersNotSaved = 2;
// Vector registers hold the live values first, then the three inputs of an op, and then this spare.
constexpr int kSpare = 15;
static_assert(kMostLive + graph::kMaxTileInputs == kSpare);

Address constant(Constant which) { return {kConstantTable, which * int{sizeof(ConstantVector)}}; }

// Bytes are only ever cast, from or to float32. A lane holds one as an int32.
bool is_byte(DType dtype) { return dtype == DType::UInt8 || dtype == DType::Int8; }

class LoopWriter {
 public:
  LoopWriter(const Formula& formula, int vector_bytes)
      : formula_(formula),
        vector_bytes_(vector_bytes),
        last_use_(formula.values.size(), -1),
        first_held_(last_use_) {
    for (const Formula::Value& value : formula.values) {
      is_double_ = is_double_ || value.dtype == DType::Float64;
      operand_count_ = std::max(operand_count_, value.operand + 1);
    }
    for (int i = 0; i < formula.operations.size(); ++i) {
      for (const int input : formula.operations[i].in) {
        if (input >= 0) last_use_[input] = i;
      }
    }
    choose_inputs_to_hold();
    choose_pointers();
  }

  std::vector<std::uint8_t> write() {
    code_.enter();
    for (int i = kPointersNotSaved; i < held_pointers_; ++i) code_.push(kPointers[i]);
    for (int i = 0; i < operand_count_; ++i) {
      if (pointers_[i] != kRax) code_.load(pointers_[i], pointer_of(i));
    }
    code_.load_constant(kConstantTable, reinterpret_cast<std::uintptr_t>(kConstants));
    code_.load(kWholeColumns, kColumns);
    code_.and_constant(kWholeColumns, -lanes());

    const std::int32_t next_row = code_.here();
    write_row();
    for (int i = 0; i < operand_count_; ++i) {
      Address row_bytes = pointer_of(i);
      row_bytes.offset += offsetof(Operand, row_bytes);
      if (pointers_[i] != kRax) {
        code_.add(pointers_[i], row_bytes);
      } else {
        code_.load(kRax, row_bytes);
        code_.add_to(pointer_of(i), kRax);
      }
    }
    code_.add_constant(kRows, -1);
    code_.jump_back_if(Assembler::kNotZero, next_row);
    for (int i = held_pointers_; i-- > kPointersNotSaved;) code_.pop(kPointers[i]);
    code_.leave();
    return code_.bytes();
  }

 private:
  int lanes() const { return vector_bytes_ / (is_double_ ? 8 : 4); }
  static Address pointer_of(int operand) { return {kOperands, operand * int{sizeof(Operand)}}; }

  // An input that several ops use stays in a register, if one is free for that long. A broadcast
  // input stays there for its whole row. On Zen 3 a load waits for any earlier store to the same
  // offset in another page (4K aliasing), so reloading Adam's four scalars halved its speed.
  void choose_inputs_to_hold() {
    const auto& operations = formula_.operations;
    const int count = static_cast<int>(operations.size());
    std::vector<int> in_use(count);
    const auto take_register = [&](int first, int last) {
      const auto begin = in_use.begin() + first, end = in_use.begin() + last + 1;
      if (*std::max_element(begin, end) >= kMostLive) return false;
      std::for_each(begin, end, [](int& registers) { ++registers; });
      return true;
    };
    std::vector<bool> is_placed(formula_.values.size());
    for (int i = 0; i < count; ++i) {
      is_placed[operations[i].out] = true;
      take_register(i, std::max(i, last_use_[operations[i].out]));
    }
    for (int i = 0; i < count; ++i) {
      for (const int input : operations[i].in) {
        if (input < 0 || is_placed[input] || formula_.values[input].repeats) continue;
        is_placed[input] = last_use_[input] > i && take_register(i, last_use_[input]);
        if (is_placed[input]) first_held_[input] = i;
      }
    }
    for (int value = 0; value < is_placed.size(); ++value) {
      if (is_placed[value] || !formula_.values[value].repeats || !take_register(0, count - 1))
        continue;
      held_for_a_row_.push_back(value);
      last_use_[value] = count;
    }
  }

  // Assigns registers to the operands' pointers. Those that are used only once a row have the
  // lowest priority.
  void choose_pointers() {
    pointers_.assign(operand_count_, kRax);
    for (const bool once_a_row : {false, true}) {
      for (int value = 0; value < formula_.values.size(); ++value) {
        const int operand = formula_.values[value].operand;
        if (operand >= 0 && held_pointers_ < std::ssize(kPointers) &&
            (last_use_[value] == std::ssize(formula_.operations)) == once_a_row) {
          pointers_[operand] = kPointers[held_pointers_++];
        }
      }
    }
  }

  // The tail of a row is handled in powers of two, which touches nothing beyond it and needs no
  // masks.
  void write_row() {
    width_ = width_for(vector_bytes_);
    for (int i = 0; i < held_for_a_row_.size(); ++i)
      load(i, formula_.values[held_for_a_row_[i]], 1);
    code_.and_constant(kColumn, 0);
    code_.test_constant(kWholeColumns, -1);
    const std::int32_t is_short = code_.jump_ahead_if(Assembler::kZero);
    const std::int32_t next_vector = code_.here();
    write_body(lanes());
    code_.compare(kColumn, kWholeColumns);
    code_.jump_back_if(Assembler::kLess, next_vector);
    code_.land(is_short);
    width_ = Width::Ymm;
    for (int count = lanes() / 2; count > 0; count /= 2) {
      code_.test_constant(kColumns, count);
      const std::int32_t is_absent = code_.jump_ahead_if(Assembler::kZero);
      write_body(count);
      code_.land(is_absent);
    }
  }

  void write_body(int count) {
    std::vector<int> registers(formula_.values.size(), -1);
    for (int i = 0; i < held_for_a_row_.size(); ++i) registers[held_for_a_row_[i]] = i;
    unsigned taken = (1U << held_for_a_row_.size()) - 1;
    for (int i = 0; i < formula_.operations.size(); ++i) {
      const Formula::Operation& operation = formula_.operations[i];
      int in[graph::kMaxTileInputs] = {};
      int last = 0;
      for (int j = 0; j < graph::kMaxTileInputs && operation.in[j] >= 0; last = j++) {
        if (const int input = operation.in[j]; first_held_[input] == i && registers[input] < 0) {
          load(registers[input] = std::countr_one(taken), formula_.values[input], count);
          taken |= 1U << registers[input];
        }
        in[j] = registers[operation.in[j]];
        if (j > 0 && operation.in[j] == operation.in[j - 1]) in[j] = in[j - 1];
        if (in[j] < 0) load(in[j] = kMostLive + j, formula_.values[operation.in[j]], count);
      }
      const int out = registers[operation.out] = std::countr_one(taken);
      const Formula::Value& result = formula_.values[operation.out];
      const DType from = formula_.values[operation.in[last]].dtype;
      if (operation.op == Op::Cast || operation.op == Op::Identity) {
        convert(out, in[0], from, result.dtype);
      } else if (operation.op == Op::Select) {
        blend(out, in[0], in[1], in[2]);
      } else if (is_float(from)) {
        compute_floats(operation.op, out, in[0], in[1]);
      } else {
        compute_integers(operation.op, out, in[0], in[1], from == DType::Int32);
      }
      if (result.operand >= 0) store(out, result, count);
      if (last_use_[operation.out] > i) taken |= 1U << out;
      for (const int input : operation.in) {
        if (input >= 0 && last_use_[input] == i && registers[input] >= 0)
          taken &= ~(1U << registers[input]);
      }
    }
    code_.add_constant(kColumn, count);
  }

  Address element_of(const Formula::Value& value) {
    const Gpr pointer = pointers_[value.operand];
    if (pointer == kRax) code_.load(kRax, pointer_of(value.operand));
    return {pointer, 0, value.repeats ? kRsp : kColumn, static_cast<int>(size_of(value.dtype))};
  }

  void load(int target, const Formula::Value& value, int count) {
    const auto bytes = static_cast<unsigned>(size_of(value.dtype) * (value.repeats ? 1 : count));
    code_.vex(kLoads[std::countr_zero(bytes)], target, 0, element_of(value),
              bytes < 16 ? width_ : width_for(static_cast<int>(bytes)));
    if (value.dtype == DType::Bool) {
      emit(is_double_ ? kBytesToLongs : kBytesToInts, target, 0, target);
      compare(is_double_ ? kGreaterLong : kGreaterInt, target, target, constant(kZeros));
    } else if (is_byte(value.dtype)) {
      emit(value.dtype == DType::Int8 ? kSignedBytesToInts : kBytesToInts, target, 0, target);
    } else if (value.dtype == DType::BFloat16) {
      emit(kHalvesToInts, target, 0, target);
      shift(target, target, kLeft, 16);
    } else if (value.dtype == DType::Float16) {
      emit(kFromHalves, target, 0, target);
    }
  }

  // It may overwrite the registers of the op's inputs.
  void store(int from, const Formula::Value& value, int count) {
    const int packed = size_of(value.dtype) < 4 ? kMostLive : from;
    const auto narrow = [&](Vex instruction, int whole) {
      with_byte(kUpperHalf, whole, 0, kSpare, 1);
      code_.vex(instruction, packed, whole, kSpare, Width::Xmm);
    };
    if (value.dtype == DType::Bool && width_ == Width::Zmm) {
      emit(is_double_ ? kLongsToBytes : kIntsToBytes, from, 0, packed);
      code_.vex(kAnd, packed, packed, constant(kLowBitOfBytes), Width::Xmm);
    } else if (value.dtype == DType::Bool) {
      narrow(is_double_ ? kShuffle : kPackSigned, from);
      if (is_double_) {
        code_.byte(0x88);  // The shuffle takes the even words.
        code_.vex(kPackSigned, packed, packed, packed, Width::Xmm);
      }
      code_.vex(kPackBytes, packed, packed, packed, Width::Xmm);
      code_.vex(kAnd, packed, packed, constant(kLowBitOfBytes), Width::Xmm);
    } else if (is_byte(value.dtype) && width_ == Width::Zmm) {
      emit(kIntsToBytes, from, 0, packed);
    } else if (is_byte(value.dtype)) {
      narrow(kPackSigned, from);
      code_.vex(value.dtype == DType::Int8 ? kPackBytes : kPackUnsignedBytes, packed, packed,
                packed, Width::Xmm);
    } else if (value.dtype == DType::BFloat16) {
      shift(packed, from, kRight, 16);
      width_ == Width::Zmm ? emit(kIntsToHalves, packed, 0, packed) : narrow(kPackUnsigned, packed);
    } else if (value.dtype == DType::Float16) {
      with_byte(kToHalves, from, 0, packed, 0);
    }
    const auto bytes = static_cast<unsigned>(size_of(value.dtype) * count);
    code_.vex(kStores[std::countr_zero(bytes)], packed, 0, element_of(value),
              width_for(static_cast<int>(bytes)));
    if (bytes < 4) code_.byte(0);
  }

  // In the next three functions, `out` must differ from all inputs.
  void convert(int out, int x, DType from, DType to) {
    if (from == DType::Bool && to != DType::Bool) {
      emit(kAnd, out, x, constant(!is_float(to) ? kLowBit : is_double_ ? kOne64 : kOne32));
    } else if ((from == DType::Int32 || is_byte(from)) && to == DType::Float32) {
      emit(kFromInt, out, 0, x);
    } else if (from == DType::Float32 && is_byte(to)) {
      // NaN gives 0, and other numbers saturate.
      compare(out, x, x, kOrdered);
      emit(kAnd, out, out, x);
      emit(kMax, out, out, constant(to == DType::Int8 ? kLeastInt8 : kZeros));
      emit(kMin, out, out, constant(to == DType::Int8 ? kMostInt8 : kMostUInt8));
      emit(kTruncateToInts, out, 0, out);
    } else if (from == DType::Float32 && to == DType::Float16) {
      with_byte(kToHalves, x, 0, out, 0);
      emit(kFromHalves, out, 0, out);
    } else if (from == DType::Float32 && to == DType::BFloat16) {
      constexpr int kQuietened = kSpare - 1;
      shift(out, x, kRight, 16);
      emit(kAnd, out, out, constant(kLowBit));
      emit(kAddInt, out, out, constant(kUnderHalf));
      emit(kAddInt, out, out, x);
      emit(kOr, kQuietened, x, constant(kQuiet));
      compare(kSpare, x, x, kUnordered);
      blend(out, kSpare, kQuietened, out);
      emit(kAnd, out, out, constant(kHighHalf));
    } else {
      emit(kLoad, out, 0, x);
    }
  }

  void compute_floats(Op op, int out, int a, int b) {
    const Address sign = constant(is_double_ ? kSign64 : kSign32);
    const auto zero_where_zero = [&](int x) {
      code_.vex(kXor, kSpare, kSpare, kSpare, Width::Xmm);
      compare(kSpare, x, kSpare, kNe);
      emit(kAnd, out, out, kSpare);
    };
    switch (op) {
      case Op::Neg: return emit(kXor, out, a, sign);
      case Op::Abs: emit(kAnd, out, a, sign); return emit(kXor, out, out, a);
      case Op::Sqrt: return emit(of_floats(kSqrt), out, 0, a);
      case Op::Round:
      case Op::Floor:
        return with_byte(is_double_ ? kRoundDoubles : kRoundFloats, out, 0, a,
                         op == Op::Round ? kToNearestEven : kDownwards);
      case Op::Add: return emit(of_floats(kAdd), out, a, b);
      case Op::Sub: return emit(of_floats(kSub), out, a, b);
      case Op::Equal: return compare(out, a, b, kEq);
      case Op::NotEqual: return compare(out, a, b, kNe);
      case Op::Less: return compare(out, a, b, kLt);
      case Op::LessEqual: return compare(out, a, b, kLe);
      case Op::Max:
      case Op::Min:
        // The instruction gives b if either is NaN.
        emit(of_floats(op == Op::Max ? kMax : kMin), out, a, b);
        compare(kSpare, a, a, kUnordered);
        return blend(out, kSpare, a, out);
      default:
        emit(of_floats(graph::divides(op) ? kDiv : kMul), out, a, b);
        if (op != Op::Mul && op != Op::Div) zero_where_zero(a);
        if (op == Op::MulAbsorbing) zero_where_zero(b);
    }
  }

  void compute_integers(Op op, int out, int a, int b, bool is_signed) {
    const auto negate = [&](int x) { emit(kXor, out, x, constant(kOnes)); };
    const Vex larger = is_signed ? kMaxInt : kMaxUnsigned;
    switch (op) {
      case Op::Not: return negate(a);
      case Op::And: return emit(kAnd, out, a, b);
      case Op::Or: return emit(kOr, out, a, b);
      case Op::Xor: return emit(kXor, out, a, b);
      case Op::Add: return emit(kAddInt, out, a, b);
      case Op::Sub: return emit(kSubInt, out, a, b);
      case Op::Mul: return emit(kMulInt, out, a, b);
      case Op::Max: return emit(larger, out, a, b);
      case Op::Min: return emit(is_signed ? kMinInt : kMinUnsigned, out, a, b);
      case Op::Equal: return compare(kEqualInt, out, a, b);
      case Op::NotEqual: compare(kEqualInt, out, a, b); return negate(out);
      default:
        // a <= b if the maximum is b, and a < b unless the maximum is a.
        emit(larger, out, a, b);
        compare(kEqualInt, out, out, op == Op::Less ? a : b);
        if (op == Op::Less) negate(out);
    }
  }

  Vex of_floats(Vex instruction) const {
    instruction.prefix = is_double_ ? 1 : 0;
    instruction.is_wide = is_double_;
    return instruction;
  }
  void emit(Vex instruction, int target, int first, const Source& second) {
    code_.vex(instruction, target, first, second, width_);
  }
  void with_byte(Vex instruction, int target, int first, const Source& second, int byte) {
    emit(instruction, target, first, second);
    code_.byte(byte);
  }
  void compare(int out, int a, const Source& b, Predicate predicate) {
    compare(of_floats(kCompare), out, a, b, predicate);
  }
  // AVX-512 compares into a mask register, which is then expanded to lanes.
  void compare(Vex instruction, int out, int a, const Source& b,
               std::optional<Predicate> predicate = {}) {
    constexpr int kMask = 1;
    emit(instruction, width_ == Width::Zmm ? kMask : out, a, b);
    if (predicate) code_.byte(*predicate);
    if (width_ != Width::Zmm) return;
    Vex from_mask = kFromMask;
    from_mask.is_wide = instruction.is_wide;
    emit(from_mask, out, 0, kMask);
  }
  // `out` may be `if_false`, but no other input.
  void blend(int out, int flag, int if_true, int if_false) {
    if (width_ != Width::Zmm) return with_byte(kBlend, out, if_false, if_true, flag << 4);
    if (out != if_false) emit(kLoad, out, 0, if_false);
    with_byte(kTernary, out, flag, if_true, 0xB8);  // The truth table of `b ? c : a`.
  }
  void shift(int out, int x, Direction direction, int bits) {
    with_byte(kShift, direction, out, x, bits);
  }

  const Formula& formula_;
  const int vector_bytes_;
  // The vector width for the part of a row that is being written.
  Width width_ = Width::Ymm;
  // For each value, the index of the op that uses it last, and of the op at which it is loaded to
  // be held. -1 for none.
  std::vector<int> last_use_, first_held_;
  // The broadcast values that occupy the first registers.
  std::vector<int> held_for_a_row_;
  // The register of each operand's pointer.
  std::vector<Gpr> pointers_;
  int held_pointers_ = 0;
  bool is_double_ = false;
  int operand_count_ = 0;
  Assembler code_;
};

}  // namespace

std::span<const Op> fusable_ops(DType dtype) {
  using enum Op;
  static constexpr Op kOnFloats[] = {Add,          Mul,  MulOrZero, Sub,   Select, Div, DivOrZero,
                                     MulAbsorbing, Neg,  Abs,       Sqrt,  Max,    Min, Equal,
                                     NotEqual,     Less, LessEqual, Round, Floor};
  static constexpr Op kOnIntegers[] = {Add, Sub,    Mul,   And,      Or,   Xor,      Max,
                                       Min, Select, Equal, NotEqual, Less, LessEqual};
  static constexpr Op kOnBools[] = {Not, And, Or, Xor, Select};
  switch (dtype) {
    case DType::Float32:
    case DType::Float64: return kOnFloats;
    case DType::Int32:
    case DType::UInt32: return kOnIntegers;
    case DType::Bool: return kOnBools;
    default: return {};
  }
}

bool is_fusable_cast(DType from, DType to) {
  if (from == to || from == DType::Bool) return !fusable_ops(to).empty();
  return to == DType::Float32 ? from == DType::Int32 || is_byte(from) || is_half(from)
                              : from == DType::Float32 && (is_half(to) || is_byte(to));
}

std::vector<std::uint8_t> write_loop(const Formula& formula, int vector_bytes) {
  return LoopWriter(formula, vector_bytes).write();
}

}  // namespace steppe::cpu::jit
