// Collects a program's steps and buffers, and works out how long each buffer lives.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compile/memory_plan.h"
#include "cpu/step.h"
#include "graph/primitives/views.h"
#include "graph/structure.h"
#include "runtime/device.h"

namespace steppe::cpu {

// Where a value's elements are.
struct Place {
  int buffer = -1;
  DType dtype = DType::Float32;
  graph::Layout layout;
  // The depth of the innermost scope in which the contents change.
  int varies_at = 0;
  // Tells apart the values that one buffer holds in turn.
  std::uint64_t value = 0;

  const Shape& shape() const { return layout.shape; }
  TensorSpec spec() const { return {dtype, layout.shape}; }
  Place with(graph::Layout other) const {
    return {buffer, dtype, std::move(other), varies_at, value};
  }
  bool is_at(const Place& other) const { return buffer == other.buffer && layout == other.layout; }
};

// Such as "b7(32, 128)", for dumps.
std::string to_string(const Place& place);
// Such as " on 2 threads", and nothing for one.
std::string threads_note(int parts);

// Where a value must end up.
struct Sink {
  enum class Mode : std::uint8_t {
    Write,
    // The value is added to what is there.
    Accumulate,
    // The place may hold the graph's parameter number `parameter`, which must be read first.
    Overwrite,
  };

  Place place;
  Mode mode = Mode::Write;
  int parameter = 0;

  bool accumulates() const { return mode == Mode::Accumulate; }
};

enum class ScopeKind : std::uint8_t { Program, Scan, RowBlocks, Branch };

// Steps, with their numbers, and their text for the dump.
struct Block {
  Steps steps;
  std::vector<int> numbers;
  std::string text;
  // That of one run of them.
  runtime::Work work;
};

// Everything that a built program consists of.
struct Plan {
  Block block;
  // The steps before this one may fail or be interrupted. From it on, variables are written.
  std::size_t first_write = 0;
  std::vector<Location> locations;
  // Only for a FencedWorkspace.
  std::vector<std::int64_t> buffer_bytes;
  std::vector<std::uint64_t> constants;
  int slot_count = 0;
  int threads = 1;
  std::int64_t shared_bytes = 0;
  std::int64_t scratch_bytes = 0;
  std::int64_t local_bytes = 0;
  std::vector<runtime::StepInfo> infos;
  std::vector<runtime::TensorUse> fullest;
};

class Builder {
 public:
  struct Scope {
    ScopeKind kind = ScopeKind::Program;
    // For a loop: the most iterations that a thread runs, and the slot that counts them. The slot
    // after that holds how many there will be.
    std::int64_t length = 0;
    int counter = 0;
    // Copies of operands that the steps in this scope can share, by what they are copies of.
    std::map<graph::Encoding, Place> copies;
  };

  explicit Builder(int threads);

  // Uninitialised, in C order, and living as long as steps use it. One that is made for an outer
  // scope keeps its contents through all the iterations of the scopes inside that.
  Place allocate(const TensorSpec& spec) { return allocate_at(depth(), spec); }
  Place allocate_at(int depth, const TensorSpec& spec);
  // Keeps its contents through the innermost loop, in which each thread may have one of its own.
  Place allocate_for_loop(const TensorSpec& spec);
  Place constant(DType dtype, std::uint64_t bits);
  int new_slot() { return plan_.slot_count++; }
  // The two slots of a Scope's counter.
  int new_counter() { return (plan_.slot_count += 2) - 2; }
  // Memory that starts at whatever address a slot holds.
  Place at_slot(int slot, DType dtype, graph::Layout layout);
  // The same, where the innermost loop moves the address on with each iteration.
  Place at_moving_slot(int slot, DType dtype, graph::Layout layout);

  // Call it for each place that a step touches, just before emitting that step.
  Operand use(const Place& place);
  // The same where the step reads or writes only so many of its bytes.
  Operand use(const Place& place, std::int64_t bytes);
  // These describe the step that is emitted next.
  void count_elements(std::int64_t count) { next_.work.elements += count; }
  void count_product(std::int64_t flops, DType dtype);
  void mark_plain(std::string_view kernel);
  void need_scratch(std::int64_t bytes);
  // Among how many threads to share a step that takes this long on one.
  int parts_for(double cycles) const { return parts_at(depth(), cycles); }
  int parts_at(int depth, double cycles) const;

  // The text starts with the kernel's name.
  void emit(std::unique_ptr<Step> step, const std::string& text) {
    emit_at(depth(), std::move(step), text);
  }
  // In an outer scope, the step runs before the loop that is being built there.
  void emit_at(int depth, std::unique_ptr<Step> step, const std::string& text);
  // Puts a body below the step just emitted, in the dump and in profiles.
  void list_body(const std::string& title, Block& body);
  // The program's next step is the first that may write a variable.
  void begin_writes();

  void enter(Scope scope);
  // The steps emitted in the innermost scope so far.
  Block take_block();
  void leave();
  int depth() const { return static_cast<int>(levels_.size()) - 1; }
  Scope& scope(int depth) { return levels_[depth].scope; }
  // The outermost loop during which the place's contents stay the same, if there is one.
  std::optional<int> steady_loop(const Place& place) const;

  // Adds the work of a body to that of the innermost scope.
  void add_work(const runtime::Work& work, std::int64_t times) {
    levels_.back().block.work.add(work, times);
  }
  // Adds to the text of the steps that follow.
  void set_label(const std::string* label) { label_ = label; }

  Plan finish();

 private:
  struct Buffer {
    compile::Lifetime life{.first = -1};
    int depth = 0;
    Location location;
    runtime::TensorUse use;
    bool moves = false;
  };
  struct Level {
    Scope scope;
    Block block;
    std::int64_t start = 0;
    // Those of the enclosing scope that this one uses.
    std::vector<int> outer_buffers;
  };

  bool is_per_thread(int depth) const;
  bool stays_cached(const Buffer& buffer, std::int64_t bytes) const;
  Place allocate_buffer(int depth, bool per_thread, const TensorSpec& spec);
  Place add_buffer(Buffer buffer, DType dtype, graph::Layout layout);
  std::int64_t assign_offsets(int slot);
  std::vector<runtime::TensorUse> tensors_when_fullest() const;

  int threads_;
  Plan plan_;
  std::vector<Buffer> buffers_;
  std::vector<Level> levels_;
  std::optional<std::size_t> first_write_;
  std::int64_t now_ = 0;
  const std::string* label_ = nullptr;
  runtime::StepInfo next_;
};

}  // namespace steppe::cpu
