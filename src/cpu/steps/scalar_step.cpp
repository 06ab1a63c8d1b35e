#include "cpu/steps/scalar_step.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "cpu/loops.h"

namespace steppe::cpu {
namespace {

using graph::Op;

// Holds one value of any dtype, in its first bytes.
using Register = std::uint64_t;

// The ops that are computed inline, for float64 and for float32. Any other op calls its vector
// loop.
enum class ScalarCode : std::uint8_t {
  Add64,
  Sub64,
  Mul64,
  Div64,
  MulOrZero64,
  DivOrZero64,
  Neg64,
  Less64,
  Select64,
  Add32,
  Sub32,
  Mul32,
  Div32,
  MulOrZero32,
  DivOrZero32,
  Neg32,
  Less32,
  Select32,
  Loop,
};

ScalarCode code_of(graph::TileLoop loop) {
  int code = 0;
  for (const DType dtype : {DType::Float64, DType::Float32}) {
    for (const Op op : {Op::Add, Op::Sub, Op::Mul, Op::Div, Op::MulOrZero, Op::DivOrZero, Op::Neg,
                        Op::Less, Op::Select}) {
      if (loop == elementwise_loop(op, dtype)) return static_cast<ScalarCode>(code);
      ++code;
    }
  }
  return ScalarCode::Loop;
}

void move_scalar(void* to, const void* from, int bytes) {
  if (bytes == 8) {
    std::memcpy(to, from, 8);
  } else if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else {
    std::memcpy(to, from, bytes);
  }
}

// Loads all its inputs into registers in the scratch, computes there, and stores its outputs.
class ScalarStep final : public Step {
 public:
  ScalarStep(Builder& builder, const std::vector<Chain::Value>& values,
             const std::vector<Chain::Instruction>& instructions) {
    std::vector<int> registers(values.size(), -1);
    std::map<std::pair<int, std::int64_t>, int> stored;
    const auto transfer = [&](int value) -> Transfer {
      return {builder.use(values[value].place.value()), registers[value],
              static_cast<int>(size_of(values[value].dtype))};
    };
    const auto register_of = [&](int value) {
      if (registers[value] >= 0) return registers[value];
      registers[value] = value;
      // An input may be a place that this chain has already stored to, as when two terms are added
      // to one total.
      const Transfer load = transfer(value);
      const auto earlier = stored.find({load.at.buffer, load.at.offset});
      if (earlier != stored.end()) return registers[value] = earlier->second;
      loads_.push_back(load);
      return value;
    };
    for (const Chain::Instruction& instruction : instructions) {
      const int out = instruction.out;
      Operation operation{code_of(instruction.loop), out, {}, instruction.loop};
      std::ranges::transform(instruction.inputs, operation.in, register_of);
      const bool only_copies = instruction.loop == cast_loop(values[out].dtype, values[out].dtype);
      registers[out] = only_copies ? operation.in[0] : out;
      if (!only_copies) operations_.push_back(operation);
      if (!values[out].place) continue;
      const Transfer& store = stores_.emplace_back(transfer(out));
      stored[{store.at.buffer, store.at.offset}] = store.number;
    }
    builder.need_scratch(std::ssize(values) * std::int64_t{sizeof(Register)});
  }

  void run(const Frame& frame) const override {
    auto* const registers = reinterpret_cast<Register*>(frame.scratch(0));
    for (const Transfer& load : loads_)
      move_scalar(registers + load.number, frame[load.at], load.bytes);
    for (const Operation& operation : operations_) perform(operation, registers);
    for (const Transfer& store : stores_)
      move_scalar(frame[store.at], registers + store.number, store.bytes);
  }

 private:
  struct Transfer {
    Operand at;
    int number;
    int bytes;
  };
  struct Operation {
    ScalarCode code;
    int out;
    int in[graph::kMaxTileInputs];
    graph::TileLoop loop;
  };

  template <class T>
  static T get(const Register& from) {
    T value;
    std::memcpy(&value, &from, sizeof value);
    return value;
  }

  static void perform(const Operation& operation, Register* registers) {
    using enum ScalarCode;
    const auto in = [&](int i) -> Register& { return registers[operation.in[i]]; };
    const auto f64 = [&](int i) { return get<double>(in(i)); };
    const auto f32 = [&](int i) { return get<float>(in(i)); };
    Register* const out = registers + operation.out;
    const auto put = [out](auto value) { std::memcpy(out, &value, sizeof value); };
    switch (operation.code) {
      case Add64: return put(f64(0) + f64(1));
      case Sub64: return put(f64(0) - f64(1));
      case Mul64: return put(f64(0) * f64(1));
      case Div64: return put(f64(0) / f64(1));
      case MulOrZero64: return put(f64(0) == 0 ? 0 : f64(0) * f64(1));
      case DivOrZero64: return put(f64(0) == 0 ? 0 : f64(0) / f64(1));
      case Neg64: return put(-f64(0));
      case Less64: return put(f64(0) < f64(1));
      case Select64: return put(f64(get<std::uint8_t>(in(0)) != 0 ? 1 : 2));
      case Add32: return put(f32(0) + f32(1));
      case Sub32: return put(f32(0) - f32(1));
      case Mul32: return put(f32(0) * f32(1));
      case Div32: return put(f32(0) / f32(1));
      case MulOrZero32: return put(f32(0) == 0 ? 0 : f32(0) * f32(1));
      case DivOrZero32: return put(f32(0) == 0 ? 0 : f32(0) / f32(1));
      case Neg32: return put(-f32(0));
      case Less32: return put(f32(0) < f32(1));
      case Select32: return put(f32(get<std::uint8_t>(in(0)) != 0 ? 1 : 2));
      case Loop:
        // The inputs are passed as broadcasts, so that each is loaded at its own width and can be
        // forwarded from the last store.
        return operation.loop({.out = out, .in = {{&in(0), 0, 0}, {&in(1), 0, 0}, {&in(2), 0, 0}}});
    }
  }

  std::vector<Transfer> loads_, stores_;
  std::vector<Operation> operations_;
};

}  // namespace

bool is_scalar_chain(const Shape& shape, const std::vector<Chain::Value>& values) {
  return element_count(shape) == 1 && std::ranges::none_of(values, &Chain::Value::is_sum);
}

std::unique_ptr<Step> scalar_step(Builder& builder, const std::vector<Chain::Value>& values,
                                  const std::vector<Chain::Instruction>& instructions) {
  return std::make_unique<ScalarStep>(builder, values, instructions);
}

}  // namespace steppe::cpu
