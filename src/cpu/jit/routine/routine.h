// A routine is a small SSA program of vector instructions, with loops and branches. As instructions
// are added, equal ones are shared, and loop-invariant ones are hoisted.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <unordered_map>
#include <vector>

#include "cpu/jit/assembler.h"

namespace steppe::cpu::jit {

// A vector, named by the index of the instruction that computes it.
using Value = int;
inline constexpr Value kNoValue = -1;

// The contents of a vector. A narrow vector uses only the first words.
using Words = std::array<std::uint32_t, 16>;

constexpr int bytes_of(Width width) { return 16 << static_cast<int>(width); }

// Thrown while a routine is being built, if it cannot represent something.
struct Unsuitable {};

class Routine {
 public:
  enum class Kind : std::uint8_t {
    // These three emit no code of their own. They are fetched where they are used.
    Constant,
    Load,
    Read,
    // An op on in[0], which may be absent, and in[1].
    Compute,
    // Like Compute, but with AVX-512 the instruction writes a mask register.
    Compare,
    // An op on in[0] and in[1] that also reads its target, which starts as a copy of in[2].
    Update,
    // in[1] where in[0] is set, and else in[2].
    Blend,
    // The rest give no value.
    Store,
    Write,
    Call,
    Check,
    BreakUnless,
    Loop,
    Branch,
  };

  struct Instruction {
    Kind kind;
    Width width = Width::Xmm;
    Vex vex{};
    std::array<Value, 3> in{kNoValue, kNoValue, kNoValue};
    int immediate = -1;
    bool commutes = false;
    // Roughly, in cycles.
    int latency = 2;
    // A Load or Store moves `bytes` at offset `number` from `pointer`. For a Check, `pointer` is
    // the word and `bytes` its limit.
    int pointer = 0, bytes = 0;
    // For other kinds, the number of a constant, a cell, a callback or the first inner block.
    int number = 0;
    int block = 0;
  };

  // A routine has private memory, called its frame. A "word" is the offset of an int64 in the
  // frame.
  struct Pointer {
    // Without a parent, the pointer is the address stored in `word`, or the frame's address if
    // there is no word. With a parent, it is parent + stride * the value in `word`.
    int parent = -1, word = -1, stride = 0;
    // Loads from it belong to this block: once read, its memory does not change during one run of
    // the block.
    int block = 0;
  };

  // A mutable vector, such as a loop's carry or the result of a branch.
  struct Cell {
    Width width;
  };

  struct Loop {
    // `left` is the word that counts the steps down. `position` is the word that advances by
    // `step`.
    int left, position, step;
    // The cells that the loop writes. The first ones get registers.
    std::vector<int> cells;
    // The likely number of steps.
    double steps;
  };

  struct Block {
    int depth = 0;
    bool is_open = true;
    // -1 unless it is the body of a loop.
    int loop = -1;
    std::vector<int> instructions;
  };

  // The number of the callback that loops call now and then.
  static constexpr int kPoll = 0;

  // Reserves memory in the frame, and returns its offset.
  int reserve(std::int64_t bytes);
  int pointer_in(int word) { return add_pointer({.word = word}); }
  // A pointer to the frame, for memory that the current block writes before it reads it.
  int pointer_to_frame() { return add_pointer({.block = open_.back()}); }
  // The word must already have been stored.
  int pointer_from(int parent, int word, std::int64_t stride);

  Value constant(const Words& words, Width width);
  // A load of under 16 bytes is broadcast to fill the width.
  Value load(int pointer, std::int64_t offset, int bytes, Width width);
  // For a Compute, Compare, Update or Blend.
  Value compute(Instruction instruction);
  void store(int pointer, std::int64_t offset, int bytes, Value value);

  int add_cell(Width width);
  // The cell's current value, which a later `write` does not change.
  Value read(int cell);
  void write(int cell, Value value);

  // Calls a callback that takes about `cycles`. The routine ends if the callback fails.
  void call(int callback, int cycles);
  // Unless the word's value is in [0, limit), calls the callback and ends the routine.
  void check(int word, std::int64_t limit, int callback);

  // A value that is computed inside a loop or branch must not be used after it.
  void begin_loop(Loop loop);
  // Call it before the body's first `write`. A flag is the first 32 bits of a vector.
  void break_unless(Value flag);
  void end_loop();
  void begin_branch(Value flag);
  void begin_other_branch();
  void end_branch();

  // Drops the instructions whose values nothing uses.
  void finish();
  // The number of instructions in all blocks.
  int length() const;
  // Estimates for one run of a block: `own_cycles` without its inner blocks, and `cycles` with
  // them.
  double own_cycles(int block) const;
  double cycles(int block = 0) const;

  const Instruction& operator[](Value value) const { return instructions_[value]; }
  int value_count() const { return static_cast<int>(instructions_.size()); }
  const Block& block(int number) const { return blocks_[number]; }
  const Loop& loop(int block) const { return loops_[blocks_[block].loop]; }
  // The inner blocks of a Loop or a Branch.
  std::vector<int> blocks_of(const Instruction& instruction) const;
  const Pointer& pointer(int number) const { return pointers_[number]; }
  const std::vector<Cell>& cells() const { return cells_; }
  const std::vector<Words>& constants() const { return constants_; }
  int frame_bytes() const { return frame_bytes_; }

 private:
  using Key = std::array<std::int64_t, 3>;
  struct KeyHash {
    std::size_t operator()(const Key& key) const;
  };

  int add_pointer(const Pointer& pointer);
  Value add(const Instruction& instruction);
  Value shared(const Instruction& instruction);
  void append(Instruction instruction);
  void open_block(int loop);
  int close_block();

  std::vector<Instruction> instructions_;
  std::vector<Block> blocks_ = std::vector<Block>(1);
  // The current block and those around it, outermost first.
  std::vector<int> open_{0};
  // A Branch is appended only when it ends, so that it follows all that was hoisted out of it.
  std::vector<Instruction> open_branches_;
  std::vector<Loop> loops_;
  std::vector<Pointer> pointers_;
  std::vector<Cell> cells_;
  std::vector<Words> constants_;
  std::map<Words, int> constant_numbers_;
  std::unordered_map<Key, Value, KeyHash> known_;
  int frame_bytes_ = 0;
};

}  // namespace steppe::cpu::jit
