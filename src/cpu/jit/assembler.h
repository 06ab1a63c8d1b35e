// Encodes the few x86-64 instructions that generated loops are made of.
#pragma once

#include <cstdint>
#include <vector>

namespace steppe::cpu::jit {

enum Gpr : std::uint8_t {
  kRax,
  kRcx,
  kRdx,
  kRbx,
  kRsp,
  kRbp,
  kRsi,
  kRdi,
  kR8,
  kR9,
  kR10,
  kR11,
  kR12,
  kR13,
  kR14,
  kR15,
};

// base + index * scale + offset. As in the encoding, kRsp stands for no index.
struct Address {
  Gpr base;
  std::int32_t offset = 0;
  Gpr index = kRsp;
  int scale = 1;
};

// The operand that may be a register or memory. Vector registers go by their numbers.
struct Source {
  Source(int number) : number(number) {}
  Source(const Address& address) : address(address) {}

  int number = -1;
  Address address{};
};

// A vector instruction: its implied prefix (none, 66, F3), opcode map (0F, 0F38, 0F3A) and opcode.
// `is_wide` is the W bit, which makes some instructions work on 64-bit lanes.
struct Vex {
  std::uint8_t prefix, map, opcode;
  bool is_wide = false;
};

enum class Width : std::uint8_t { Xmm, Ymm, Zmm };

// The narrowest register that holds so many bytes.
constexpr Width width_for(int bytes) {
  return bytes > 32 ? Width::Zmm : bytes > 16 ? Width::Ymm : Width::Xmm;
}

class Assembler {
 public:
  enum Condition : std::uint8_t {
    kBelow = 0x2,
    kNotBelow = 0x3,
    kZero = 0x4,
    kNotZero = 0x5,
    kNegative = 0x8,
    kNotNegative = 0x9,
    kLess = 0xC,
  };

  // `first` is 0 if the instruction has no such operand, and `mask` is 0 for no mask. The EVEX
  // encoding is used only for Zmm, for registers above 15, or with a mask.
  void vex(Vex instruction, int target, int first, const Source& second, Width width, int mask = 0);
  void byte(int value) { bytes_.push_back(static_cast<std::uint8_t>(value)); }

  void load(Gpr target, const Source& from) { wide(0x8B, target, from); }
  void load_if(Condition condition, Gpr target, const Source& from) {
    wide(0x0F40 | condition, target, from);
  }
  void load_address(Gpr target, const Address& address) { wide(0x8D, target, address); }
  void store(const Address& target, Gpr value) { wide(0x89, value, target); }
  // Prefetches into the cache of that level, from 1 to 3.
  void prefetch(const Address& address, int level) { wide(0x0F18, level, address); }
  void load_constant(Gpr target, std::uint64_t value);
  void add(Gpr target, const Source& term) { wide(0x03, target, term); }
  void add_to(const Address& target, Gpr term) { wide(0x01, term, target); }
  void multiply(Gpr target, const Source& factor) { wide(0x0FAF, target, factor); }
  void compare(Gpr left, const Source& right) { wide(0x3B, left, right); }
  void add_constant(const Source& target, int term) { with_constant(0, target, term); }
  void and_constant(const Source& target, int mask) { with_constant(4, target, mask); }
  void compare_constant(const Source& left, int right) { with_constant(7, left, right); }
  void multiply_constant(Gpr target, const Source& value, std::int32_t factor) {
    wide(0x69, target, value);
    word(factor);
  }
  void test_constant(Gpr value, int mask);
  void push(Gpr value) { on_stack(0x50, value); }
  void pop(Gpr target) { on_stack(0x58, target); }
  // `enter` writes endbr64, on which an indirect call may land. `leave` writes vzeroupper and ret.
  void enter();
  void leave();
  // Writes vzeroupper first, since the function may use plain SSE.
  void call(Gpr function);

  std::int32_t here() const { return static_cast<std::int32_t>(bytes_.size()); }
  void jump_back_if(Condition condition, std::int32_t target);
  // Returns a handle, which `land` later points at the then current position.
  std::int32_t jump_ahead_if(Condition condition);
  void jump_back(std::int32_t target);
  std::int32_t jump_ahead();
  void land(std::int32_t jump);

  const std::vector<std::uint8_t>& bytes() const { return bytes_; }

 private:
  void wide(int opcode, int target, const Source& source);
  void with_constant(int extension, const Source& target, int value);
  void on_stack(int opcode, Gpr gpr);
  void operands(int target, const Source& source, bool scales_near_offsets = false);
  void word(std::int32_t value);

  std::vector<std::uint8_t> bytes_;
};

}  // namespace steppe::cpu::jit
