// Registers are allocated within each straight run of instructions, and the value whose next use is
// furthest away is spilled first. Where runs meet, all values are in memory, except for the cells
// that an innermost loop pins to the last registers.
#include "cpu/jit/routine/routine_code.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <tuple>
#include <utility>

#include "cpu/jit/instructions.h"

namespace steppe::cpu::jit {
namespace {

using Kind = Routine::Kind;
using Instruction = Routine::Instruction;

constexpr int kRegisters = 16, kMostPinned = 8;
// kBudget has the cycles that are left until the next poll.
constexpr Gpr kFrame = kRbx, kBudget = kRbp, kConstants = kR12, kContext = kR13, kDispatch = kR14;
// Pushing an odd number of registers aligns the stack for calls.
constexpr Gpr kSaved[] = {kFrame, kBudget, kConstants, kContext, kDispatch};
constexpr Gpr kPointerRegisters[] = {kRcx, kRdx, kRsi, kRdi, kR8, kR9, kR10, kR11};

class RoutineWriter {
 public:
  RoutineWriter(const Routine& routine, double cycles_between_polls)
      : routine_(routine),
        budget_(static_cast<int>(cycles_between_polls)),
        frame_bytes_(routine.frame_bytes()),
        values_(routine.value_count()) {
    for (const Routine::Cell& cell : routine.cells()) cells_.push_back({new_slot(cell.width)});
    note_uses(0);
    now_ = 0;
    holders_.fill(kNoValue);
    held_pointers_.fill(-1);
  }

  std::vector<std::uint8_t> write(const void* constants, RoutineCode::Dispatch dispatch) {
    code_.enter();
    for (const Gpr saved : kSaved) code_.push(saved);
    code_.load(kFrame, kRdi);
    code_.load(kContext, kRsi);
    code_.load_constant(kBudget, budget_);
    code_.load_constant(kConstants, reinterpret_cast<std::uintptr_t>(constants));
    code_.load_constant(kDispatch, reinterpret_cast<std::uintptr_t>(dispatch));
    write_block(0);
    for (const std::int32_t jump : exits_) code_.land(jump);
    for (std::size_t i = std::size(kSaved); i-- > 0;) code_.pop(kSaved[i]);
    code_.leave();
    return code_.bytes();
  }

  int frame_bytes() const { return frame_bytes_; }

 private:
  struct ValueState {
    // The times of its remaining uses, with the next one last.
    std::vector<int> uses;
    int in_register = -1, slot = -1;
    // Whether it can be reloaded from its origin: the constants, memory, or its cell.
    bool is_at_source = false;
    // Whether an inner block uses it. A loop may then use it again after its last use in the code.
    bool lasts = false;
  };
  struct CellState {
    int slot;
    int pinned_to = -1;
    std::vector<Value> reads;
  };

  // An instruction's time is its position in the generated code.
  void note_uses(int block) {
    for (const Value value : routine_.block(block).instructions) {
      const int time = now_++;
      for (const Value input : routine_[value].in) {
        if (input == kNoValue) continue;
        ValueState& state = values_[input];
        const Instruction& source = routine_[input];
        if (state.uses.empty() && source.kind == Kind::Read)
          cells_[source.number].reads.push_back(input);
        state.uses.push_back(time);
        state.is_at_source = source.kind <= Kind::Read;
        state.lasts = state.lasts || source.block != block;
      }
      for (const int inner : routine_.blocks_of(routine_[value])) note_uses(inner);
    }
    if (block > 0) return;
    for (ValueState& state : values_) std::ranges::reverse(state.uses);
  }

  int new_slot(Width width) {
    std::vector<int>& free = free_slots_[static_cast<int>(width)];
    if (free.empty()) {
      const int bytes = bytes_of(width);
      frame_bytes_ = (frame_bytes_ + 2 * bytes - 1) / bytes * bytes;
      return frame_bytes_ - bytes;
    }
    const int slot = free.back();
    free.pop_back();
    return slot;
  }

  Gpr pointer_register(int number) {
    const Routine::Pointer& pointer = routine_.pointer(number);
    if (pointer.word < 0) return kFrame;
    const auto held = std::ranges::find(held_pointers_, number);
    if (held != held_pointers_.end()) return kPointerRegisters[held - held_pointers_.begin()];
    const std::size_t turn = pointer_turn_++ % std::size(kPointerRegisters);
    held_pointers_[turn] = number;
    load_pointer(kPointerRegisters[turn], pointer);
    return kPointerRegisters[turn];
  }

  void load_pointer(Gpr target, const Routine::Pointer& pointer) {
    if (pointer.word < 0) return code_.load(target, kFrame);
    const Address word{kFrame, pointer.word};
    if (pointer.parent < 0) return code_.load(target, word);
    load_pointer(target, routine_.pointer(pointer.parent));
    code_.multiply_constant(kRax, word, pointer.stride);
    code_.add(target, kRax);
  }

  // Returns -1 if the value is in no register.
  int register_of(Value value) const {
    const bool is_in_cell = routine_[value].kind == Kind::Read && values_[value].is_at_source;
    const int pinned = is_in_cell ? cells_[routine_[value].number].pinned_to : -1;
    return pinned >= 0 ? pinned : values_[value].in_register;
  }

  // The address of a value that is in no register. It is valid only until the next call.
  Address address_of(Value value) {
    const Instruction& source = routine_[value];
    if (!values_[value].is_at_source) return {kFrame, values_[value].slot};
    if (source.kind == Kind::Constant) return {kConstants, source.number * int{sizeof(Words)}};
    if (source.kind == Kind::Read) return {kFrame, cells_[source.number].slot};
    return {pointer_register(source.pointer), source.number};
  }

  int bytes_in_memory(Value value) const {
    const Instruction& source = routine_[value];
    return source.kind == Kind::Load ? source.bytes : bytes_of(source.width);
  }

  void copy(int target, Value value) {
    const Width width = routine_[value].width;
    if (const int held = register_of(value); held < 0) {
      const int size = std::countr_zero<unsigned>(bytes_in_memory(value));
      code_.vex(kLoads[size], target, 0, address_of(value), width);
    } else if (held != target) {
      code_.vex(kLoad, target, 0, held, width);
    }
  }

  void vacate(int number) {
    const Value value = std::exchange(holders_[number], kNoValue);
    if (value == kNoValue) return;
    ValueState& state = values_[value];
    state.in_register = -1;
    if (state.uses.empty() || state.is_at_source || state.slot >= 0) return;
    state.slot = new_slot(routine_[value].width);
    code_.vex(kStore, number, 0, Address{kFrame, state.slot}, routine_[value].width);
  }

  void vacate_all() {
    for (int number = 0; number < kRegisters; ++number) vacate(number);
    held_pointers_.fill(-1);
  }

  // Frees and returns a register that the current instruction has not yet taken.
  int take_register() {
    int best = -1, furthest = -1;
    for (int number = 0; number < kRegisters - pinned_count_ && furthest < INT_MAX; ++number) {
      if ((taken_ >> number & 1) != 0) continue;
      const Value holder = holders_[number];
      const bool is_free = holder == kNoValue || values_[holder].uses.empty();
      const int next_use = is_free ? INT_MAX : values_[holder].uses.back();
      if (next_use > furthest) std::tie(best, furthest) = std::pair(number, next_use);
    }
    vacate(best);
    taken_ |= 1U << best;
    return best;
  }

  void assign(int number, Value value) {
    holders_[number] = value;
    values_[value].in_register = number;
  }

  int fetch(Value value) {
    if (register_of(value) < 0) {
      const int number = take_register();
      copy(number, value);
      assign(number, value);
    }
    taken_ |= 1U << register_of(value);
    return register_of(value);
  }

  // Whether an instruction of that width can read the value straight from memory.
  bool stays_in_memory(Value value, Width width) const {
    return register_of(value) < 0 && bytes_in_memory(value) >= bytes_of(width);
  }

  void count_uses(const Instruction& instruction) {
    for (const Value input : instruction.in) {
      if (input != kNoValue) values_[input].uses.pop_back();
    }
  }

  void free_slots(const Instruction& instruction) {
    for (const Value input : instruction.in) {
      if (input == kNoValue) continue;
      ValueState& state = values_[input];
      if (!state.uses.empty() || state.lasts || state.slot < 0) continue;
      free_slots_[static_cast<int>(routine_[input].width)].push_back(std::exchange(state.slot, -1));
    }
  }

  void write_computation(Value value) {
    const Instruction& instruction = routine_[value];
    const Width width = instruction.width;
    auto [first, second, third] = instruction.in;
    if (instruction.commutes && !stays_in_memory(second, width) && stays_in_memory(first, width))
      std::swap(first, second);
    for (const Value input : instruction.in) {
      if (input != kNoValue && register_of(input) >= 0) fetch(input);
    }
    const int left = first != kNoValue ? fetch(first) : 0;
    const int other = instruction.kind == Kind::Blend ? fetch(third) : -1;
    const int right = stays_in_memory(second, width) ? -1 : fetch(second);
    count_uses(instruction);

    int target = instruction.kind == Kind::Update ? values_[third].in_register : -1;
    if (target >= 0 && values_[third].uses.empty()) {
      vacate(target);
    } else if (instruction.kind == Kind::Update) {
      copy(target = take_register(), third);
    } else {
      taken_ = 0;
      target = take_register();
    }
    const Source source = right >= 0 ? Source(right) : Source(address_of(second));
    if (instruction.kind == Kind::Blend) {
      code_.vex(kBlend, target, other, source, width);
      code_.byte(left << 4);
    } else {
      constexpr int kMask = 1;
      const bool gives_mask = instruction.kind == Kind::Compare && width == Width::Zmm;
      code_.vex(instruction.vex, gives_mask ? kMask : target, left, source, width);
      if (instruction.immediate >= 0) code_.byte(instruction.immediate);
      const Vex from_mask{kFromMask.prefix, kFromMask.map, kFromMask.opcode,
                          instruction.vex.is_wide};
      if (gives_mask) code_.vex(from_mask, target, 0, kMask, width);
    }
    assign(target, value);
  }

  void write_store(const Instruction& store) {
    const int from = fetch(store.in[0]);
    code_.vex(kStores[std::countr_zero<unsigned>(store.bytes)], from, 0,
              Address{pointer_register(store.pointer), store.number}, width_for(store.bytes));
    if (store.bytes < 4) code_.byte(0);
    count_uses(store);
  }

  void write_cell(Value number) {
    const Instruction& write = routine_[number];
    const Value value = write.in[0];
    const CellState& cell = cells_[write.number];
    const bool is_unchanged = routine_[value].kind == Kind::Read &&
                              routine_[value].number == write.number && values_[value].is_at_source;
    const int from = is_unchanged ? -1 : fetch(value);
    count_uses(write);
    if (is_unchanged) return;
    // Values that were read from the cell, and are still needed, move to registers before it is
    // overwritten.
    for (const Value old : cell.reads) {
      ValueState& state = values_[old];
      if (old > number || state.uses.empty() || !state.is_at_source) continue;
      if (state.in_register < 0) {
        const int target = take_register();
        copy(target, old);
        assign(target, old);
      }
      state.is_at_source = false;
    }
    const Width width = routine_.cells()[write.number].width;
    if (cell.pinned_to >= 0) return code_.vex(kLoad, cell.pinned_to, 0, from, width);
    code_.vex(kStore, from, 0, Address{kFrame, cell.slot}, width);
  }

  // The call clobbers all vector and pointer registers.
  void write_call(int callback) {
    code_.load(kRdi, kContext);
    code_.load_constant(kRsi, callback);
    code_.call(kDispatch);
    code_.test_constant(kRax, -1);
    exits_.push_back(code_.jump_ahead_if(Assembler::kNotZero));
  }

  void write_check(const Instruction& check) {
    code_.compare_constant(Address{kFrame, check.pointer}, check.bytes);
    const std::int32_t is_within = code_.jump_ahead_if(Assembler::kBelow);
    write_call(check.number);
    exits_.push_back(code_.jump_ahead());
    code_.land(is_within);
  }

  // Leaves the flag in kRax.
  void fetch_flag(const Instruction& instruction) {
    code_.vex(kStores[2], fetch(instruction.in[0]), 0, kRax, Width::Xmm);
    count_uses(instruction);
  }
  std::int32_t jump_unless_flag() {
    code_.test_constant(kRax, 1);
    return code_.jump_ahead_if(Assembler::kZero);
  }

  void move_pinned(Vex move, const std::vector<int>& cells) {
    for (int i = 0; i < pinned_count_; ++i) {
      const CellState& cell = cells_[cells[i]];
      code_.vex(move, cell.pinned_to, 0, Address{kFrame, cell.slot},
                routine_.cells()[cells[i]].width);
    }
  }

  void write_loop(int body) {
    const Routine::Loop& loop = routine_.loop(body);
    const bool is_straight = std::ranges::none_of(routine_.block(body).instructions, [&](Value v) {
      const Kind kind = routine_[v].kind;
      return kind == Kind::Call || kind == Kind::Loop || kind == Kind::Branch;
    });
    vacate_all();
    pinned_count_ = is_straight ? std::min(static_cast<int>(loop.cells.size()), kMostPinned) : 0;
    for (int i = 0; i < pinned_count_; ++i) cells_[loop.cells[i]].pinned_to = kRegisters - 1 - i;

    const std::int32_t resume = code_.here();
    move_pinned(kLoad, loop.cells);
    const std::int32_t next_step = code_.here();
    code_.add_constant(Address{kFrame, loop.left}, -1);
    const std::vector<std::int32_t> outer_breaks =
        std::exchange(breaks_, {code_.jump_ahead_if(Assembler::kNegative)});
    write_block(body);
    code_.add_constant(Address{kFrame, loop.position}, loop.step);
    code_.add_constant(kBudget, -static_cast<int>(routine_.own_cycles(body)));
    code_.jump_back_if(Assembler::kNotNegative, next_step);
    move_pinned(kStore, loop.cells);
    write_call(Routine::kPoll);
    code_.load_constant(kBudget, budget_);
    code_.jump_back(resume);

    for (const std::int32_t jump : std::exchange(breaks_, outer_breaks)) code_.land(jump);
    move_pinned(kStore, loop.cells);
    for (; pinned_count_ > 0; --pinned_count_) cells_[loop.cells[pinned_count_ - 1]].pinned_to = -1;
  }

  void write_branch(const Instruction& branch) {
    const std::vector<int> blocks = routine_.blocks_of(branch);
    fetch_flag(branch);
    vacate_all();
    const std::int32_t is_false = jump_unless_flag();
    write_block(blocks[0]);
    const std::int32_t is_done = code_.jump_ahead();
    code_.land(is_false);
    write_block(blocks[1]);
    code_.land(is_done);
  }

  void write_block(int block) {
    for (const Value value : routine_.block(block).instructions) {
      const Instruction& instruction = routine_[value];
      taken_ = 0;
      switch (instruction.kind) {
        case Kind::Store: write_store(instruction); break;
        case Kind::Write: write_cell(value); break;
        case Kind::Check: write_check(instruction); break;
        case Kind::Loop: write_loop(instruction.number); break;
        case Kind::Branch: write_branch(instruction); break;
        case Kind::Call:
          vacate_all();
          write_call(instruction.number);
          break;
        case Kind::BreakUnless:
          fetch_flag(instruction);
          breaks_.push_back(jump_unless_flag());
          break;
        default: write_computation(value);
      }
      free_slots(instruction);
    }
    // This emits no code: the block's own values are dead, and all others were in memory when it
    // began.
    vacate_all();
  }

  const Routine& routine_;
  const int budget_;
  int frame_bytes_;
  std::vector<ValueState> values_;
  std::vector<CellState> cells_;
  std::array<std::vector<int>, 3> free_slots_;
  int now_ = 0;
  std::array<Value, kRegisters> holders_;
  // A bit for each register that the current instruction needs.
  unsigned taken_ = 0;
  int pinned_count_ = 0;
  std::array<int, std::size(kPointerRegisters)> held_pointers_;
  std::size_t pointer_turn_ = 0;
  // The pending jumps to the end of the innermost loop, and to the end of the routine.
  std::vector<std::int32_t> breaks_, exits_;
  Assembler code_;
};

}  // namespace

RoutineCode::RoutineCode(const Routine& routine, Dispatch dispatch, double cycles_between_polls) {
  for (const Words& words : routine.constants()) constants_.push_back({words});
  RoutineWriter writer(routine, cycles_between_polls);
  code_ = std::make_unique<Code>(writer.write(constants_.data(), dispatch));
  frame_bytes_ = writer.frame_bytes();
}

}  // namespace steppe::cpu::jit
