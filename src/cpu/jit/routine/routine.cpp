#include "cpu/jit/routine/routine.h"

#include <algorithm>
#include <bit>

namespace steppe::cpu::jit {
namespace {

// Offsets are encoded in 32 bits. The limit leaves room for the spill slots that RoutineCode adds
// to the frame.
int in_reach(std::int64_t bytes) {
  constexpr std::int64_t kReach = std::int64_t{1} << 30;
  if (bytes < -kReach || bytes > kReach) throw Unsuitable{};
  return static_cast<int>(bytes);
}

}  // namespace

std::size_t Routine::KeyHash::operator()(const Key& key) const {
  std::uint64_t hash = 0;
  for (const std::int64_t part : key) hash = std::rotl((hash + part) * 0x9E3779B97F4A7C15, 29);
  return hash;
}

int Routine::reserve(std::int64_t bytes) {
  const auto alignment = static_cast<int>(std::bit_ceil<unsigned>(std::min(in_reach(bytes), 64)));
  const int start = (frame_bytes_ + alignment - 1) / alignment * alignment;
  frame_bytes_ = in_reach(start + bytes);
  return start;
}

int Routine::add_pointer(const Pointer& pointer) {
  pointers_.push_back(pointer);
  return static_cast<int>(pointers_.size()) - 1;
}

int Routine::pointer_from(int parent, int word, std::int64_t stride) {
  return stride == 0 ? parent : add_pointer({parent, word, in_reach(stride), open_.back()});
}

Value Routine::add(const Instruction& instruction) {
  // Far more than any routine that is used has. It keeps hopeless attempts short.
  constexpr std::size_t kMostValues = 1 << 15;
  if (instructions_.size() == kMostValues) throw Unsuitable{};
  const Value value = value_count();
  instructions_.push_back(instruction);
  if (instruction.kind > Kind::Read) blocks_[instruction.block].instructions.push_back(value);
  return value;
}

Value Routine::shared(const Instruction& i) {
  const auto pair = [](std::int64_t high, std::uint32_t low) { return high << 32 | low; };
  const int form = static_cast<int>(i.kind) << 24 | static_cast<int>(i.width) << 20 |
                   i.vex.prefix << 16 | i.vex.map << 12 | i.vex.is_wide << 8 | i.vex.opcode;
  const Key key = i.kind <= Kind::Load
                      ? Key{form, pair(i.pointer, i.number), i.bytes}
                      : Key{pair(i.immediate, form), pair(i.in[0], i.in[1]), i.in[2]};
  const auto [found, is_new] = known_.try_emplace(key);
  if (is_new || !blocks_[instructions_[found->second].block].is_open) found->second = add(i);
  return found->second;
}

void Routine::append(Instruction instruction) {
  instruction.block = open_.back();
  add(instruction);
}

Value Routine::constant(const Words& words, Width width) {
  const auto [found, is_new] = constant_numbers_.try_emplace(words, constants_.size());
  if (is_new) constants_.push_back(words);
  return shared({.kind = Kind::Constant, .width = width, .number = found->second});
}

Value Routine::load(int pointer, std::int64_t offset, int bytes, Width width) {
  return shared({.kind = Kind::Load,
                 .width = bytes < 16 ? width : width_for(bytes),
                 .pointer = pointer,
                 .bytes = bytes,
                 .number = in_reach(offset),
                 .block = pointers_[pointer].block});
}

Value Routine::compute(Instruction instruction) {
  int depth = 0;
  for (const Value input : instruction.in) {
    if (input != kNoValue) depth = std::max(depth, blocks_[instructions_[input].block].depth);
  }
  // Only the branch that is taken should cost anything. So an instruction is hoisted out of a
  // branch only if it also leaves a loop around that branch.
  while (depth + 1 < open_.size() && blocks_[open_[depth + 1]].loop < 0) ++depth;
  instruction.block = open_[depth];
  return shared(instruction);
}

void Routine::store(int pointer, std::int64_t offset, int bytes, Value value) {
  append({.kind = Kind::Store,
          .in = {value, kNoValue, kNoValue},
          .pointer = pointer,
          .bytes = bytes,
          .number = in_reach(offset)});
}

int Routine::add_cell(Width width) {
  cells_.push_back({width});
  return static_cast<int>(cells_.size()) - 1;
}

Value Routine::read(int cell) {
  return add(
      {.kind = Kind::Read, .width = cells_[cell].width, .number = cell, .block = open_.back()});
}

void Routine::write(int cell, Value value) {
  append({.kind = Kind::Write, .in = {value, kNoValue, kNoValue}, .number = cell});
}

void Routine::call(int callback, int cycles) {
  append({.kind = Kind::Call, .latency = cycles, .number = callback});
}

void Routine::check(int word, std::int64_t limit, int callback) {
  append({.kind = Kind::Check, .pointer = word, .bytes = in_reach(limit), .number = callback});
}

void Routine::open_block(int loop) {
  blocks_.push_back({.depth = static_cast<int>(open_.size()), .loop = loop});
  open_.push_back(static_cast<int>(blocks_.size()) - 1);
}

int Routine::close_block() {
  const int block = open_.back();
  blocks_[block].is_open = false;
  open_.pop_back();
  return block;
}

void Routine::begin_loop(Loop loop) {
  loops_.push_back(std::move(loop));
  open_block(static_cast<int>(loops_.size()) - 1);
}

void Routine::break_unless(Value flag) {
  append({.kind = Kind::BreakUnless, .in = {flag, kNoValue, kNoValue}});
}

void Routine::end_loop() { append({.kind = Kind::Loop, .number = close_block()}); }

void Routine::begin_branch(Value flag) {
  open_branches_.push_back({.kind = Kind::Branch, .in = {flag, kNoValue, kNoValue}});
  open_block(-1);
}

void Routine::begin_other_branch() {
  open_branches_.back().number = close_block();
  open_block(-1);
}

void Routine::end_branch() {
  open_branches_.back().immediate = close_block();
  append(open_branches_.back());
  open_branches_.pop_back();
}

std::vector<int> Routine::blocks_of(const Instruction& instruction) const {
  if (instruction.kind == Kind::Branch) return {instruction.number, instruction.immediate};
  return std::vector<int>(instruction.kind == Kind::Loop ? 1 : 0, instruction.number);
}

void Routine::finish() {
  std::vector<bool> is_used(instructions_.size());
  for (Value value = value_count(); value-- > 0;) {
    if (instructions_[value].kind >= Kind::Store) is_used[value] = true;
    for (const Value input : instructions_[value].in) {
      if (input != kNoValue && is_used[value]) is_used[input] = true;
    }
  }
  for (Block& block : blocks_)
    std::erase_if(block.instructions, [&](Value value) { return !is_used[value]; });
  known_ = {};
}

int Routine::length() const {
  std::size_t count = 0;
  for (const Block& block : blocks_) count += block.instructions.size();
  return static_cast<int>(count);
}

// A block takes the longer of its critical path and its issue time, plus a little of the shorter.
// The constants are estimates, and only rank the ways to write one loop.
double Routine::own_cycles(int block) const {
  constexpr double kIssue = 0.4, kCallLatency = 80, kOverlap = 0.3;
  std::unordered_map<Value, double> ready;
  double issuing = 2, latest = 0, last_call = 0, chain = 0;
  for (const Value value : blocks_[block].instructions) {
    const Instruction& instruction = instructions_[value];
    // It stays negative for an instruction that does not depend on the previous step.
    double start = -1;
    for (const Value input : instruction.in) {
      if (input == kNoValue || instructions_[input].block != block) continue;
      const Instruction& source = instructions_[input];
      const bool is_called = source.kind == Kind::Load && pointers_[source.pointer].word < 0;
      start = std::max(start, source.kind == Kind::Read  ? 0
                              : is_called                ? last_call
                              : source.kind > Kind::Read ? ready.at(input)
                                                         : -1);
    }
    latest = ready[value] = start < 0 ? -1 : start + instruction.latency;
    issuing += instruction.kind == Kind::Call ? instruction.latency
                                              : std::max(kIssue, instruction.latency / 4.0 - 1);
    if (instruction.kind == Kind::Store) last_call = std::max(last_call, latest + kCallLatency);
    if (instruction.kind == Kind::Write) chain = std::max(chain, start);
  }
  return std::max(chain, issuing) + kOverlap * std::min(chain, issuing);
}

double Routine::cycles(int block) const {
  double total = own_cycles(block);
  for (const Value value : blocks_[block].instructions) {
    for (const int inner : blocks_of(instructions_[value]))
      total += cycles(inner) * (blocks_[inner].loop < 0 ? 0.5 : loop(inner).steps);
  }
  return total;
}

}  // namespace steppe::cpu::jit
