#include "cpu/jit/assembler.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace steppe::cpu::jit {
namespace {

// The top bits of the three register numbers, in the order in which both REX and VEX have them.
int high_bits(int target, const Source& source) {
  const bool is_memory = source.number < 0;
  const int index = is_memory ? source.address.index : 0;
  const int base = is_memory ? source.address.base : source.number;
  // In EVEX, a vector register's fifth bit takes the place of the index's top bit.
  return (target >> 3 & 1) << 2 | (index >> 3 | base >> 4) << 1 | (base >> 3 & 1);
}

}  // namespace

void Assembler::vex(Vex instruction, int target, int first, const Source& second, Width width,
                    int mask) {
  const bool is_evex =
      width == Width::Zmm || mask != 0 || std::max({target, first, second.number}) >= 16;
  byte(is_evex ? 0x62 : 0xC4);
  byte((~high_bits(target, second) & 7) << 5 | (is_evex ? ~target & 16 : 0) | instruction.map);
  byte((instruction.is_wide ? 0x80 : 0) | (~first & 15) << 3 |
       (is_evex || width == Width::Ymm ? 4 : 0) | instruction.prefix);
  if (is_evex) byte(static_cast<int>(width) << 5 | (~first & 16) >> 1 | mask);
  byte(instruction.opcode);
  operands(target, second, is_evex);
}

void Assembler::load_constant(Gpr target, std::uint64_t value) {
  byte(0x48 | target >> 3);
  byte(0xB8 | (target & 7));
  word(static_cast<std::int32_t>(value));
  word(static_cast<std::int32_t>(value >> 32));
}

void Assembler::test_constant(Gpr value, int mask) {
  wide(0xF7, 0, value);
  word(mask);
}

void Assembler::enter() { bytes_.insert(bytes_.end(), {0xF3, 0x0F, 0x1E, 0xFA}); }
void Assembler::leave() { bytes_.insert(bytes_.end(), {0xC5, 0xF8, 0x77, 0xC3}); }

void Assembler::call(Gpr function) {
  bytes_.insert(bytes_.end(), {0xC5, 0xF8, 0x77});
  wide(0xFF, 2, function);
}

void Assembler::jump_back_if(Condition condition, std::int32_t target) {
  byte(0x0F);
  byte(0x80 | condition);
  word(target - (here() + 4));
}

std::int32_t Assembler::jump_ahead_if(Condition condition) {
  jump_back_if(condition, 0);
  return here();
}

void Assembler::jump_back(std::int32_t target) {
  byte(0xE9);
  word(target - (here() + 4));
}

std::int32_t Assembler::jump_ahead() {
  jump_back(0);
  return here();
}

void Assembler::land(std::int32_t jump) {
  const std::int32_t distance = here() - jump;
  std::memcpy(&bytes_[jump - 4], &distance, 4);
}

void Assembler::wide(int opcode, int target, const Source& source) {
  byte(0x48 | high_bits(target, source));
  if (opcode > 0xFF) byte(opcode >> 8);
  byte(opcode);
  operands(target, source);
}

void Assembler::with_constant(int extension, const Source& target, int value) {
  const bool is_small = value >= -128 && value < 128;
  wide(is_small ? 0x83 : 0x81, extension, target);
  is_small ? byte(value) : word(value);
}

void Assembler::on_stack(int opcode, Gpr gpr) {
  if (gpr >= kR8) byte(0x41);
  byte(opcode | (gpr & 7));
}

// A memory operand always gets a SIB byte and a displacement, so that no base register is a special
// case.
void Assembler::operands(int target, const Source& source, bool scales_near_offsets) {
  if (source.number >= 0) return byte(0xC0 | (target & 7) << 3 | (source.number & 7));
  const Address& at = source.address;
  const bool is_near = scales_near_offsets ? at.offset == 0 : at.offset >= -128 && at.offset < 128;
  byte((is_near ? 0x44 : 0x84) | (target & 7) << 3);
  byte(std::countr_zero(static_cast<unsigned>(at.scale)) << 6 | (at.index & 7) << 3 |
       (at.base & 7));
  is_near ? byte(at.offset) : word(at.offset);
}

void Assembler::word(std::int32_t value) {
  for (int shift = 0; shift < 32; shift += 8) byte(value >> shift);
}

}  // namespace steppe::cpu::jit
