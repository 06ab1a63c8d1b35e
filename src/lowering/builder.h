// Keeps track of a program that is being built: its buffers and how long each lives, its nested
// bodies, its work and its dump. Each device adds the *steps* themselves, which are its kernels,
// copies, loops and branches. A *scope* is the program or a body within it, and its *depth* counts
// the bodies around it.
#pragma once

#include <array>
#include <map>
#include <optional>

#include "compile/memory_plan.h"
#include "graph/structure.h"
#include "lowering/place.h"
#include "runtime/device.h"

namespace steppe::lowering {

enum class ScopeKind : std::uint8_t { Program, Scan, RowBlocks, Branch };

// The steps of a body, by their numbers, with their text and the work of one run of them.
struct Block {
  std::vector<int> steps;
  std::string text;
  runtime::Work work;
};

// What a built program has on any device.
struct Outline {
  // The outermost steps before this one may fail or be interrupted. From it on, variables are
  // written.
  std::size_t first_write = 0;
  std::vector<Location> locations;
  runtime::Work work;
  std::vector<runtime::StepInfo> infos;
  std::vector<runtime::TensorUse> fullest;
  std::string text;
};

class Builder {
 public:
  struct Scope {
    ScopeKind kind = ScopeKind::Program;
    // For a loop: the most iterations that a thread runs, and the device's name for their counter.
    std::int64_t length = 0;
    int counter = 0;
    // Copies of operands that the steps in this scope can share, by what they are copies of.
    std::map<graph::Encoding, Place> copies;

    bool is_loop() const { return kind == ScopeKind::Scan || kind == ScopeKind::RowBlocks; }
  };

  virtual ~Builder() = default;

  // Emits steps that compute the graph from `parameters`, and deliver each result to its sink.
  virtual void lower(const graph::Graph& graph, const Places& parameters, const Sinks& sinks) = 0;
  // A *delivery* copies a value to its sink, or adds it there.
  virtual void emit_delivery(const Place& from, const Sink& to) = 0;
  // Emits several deliveries in order.
  virtual void emit_deliveries(const std::vector<std::pair<Place, Sink>>& deliveries) {
    for (const auto& [from, to] : deliveries) emit_delivery(from, to);
  }
  // The place of one element with these bits.
  virtual Place constant(DType dtype, std::uint64_t bits) = 0;

  // A new buffer, uninitialised and in C order, that lives as long as steps use it. A buffer of an
  // outer scope keeps its contents through all iterations of the scopes inside that one.
  Place allocate(const TensorSpec& spec) { return allocate_at(depth(), spec); }
  virtual Place allocate_at(int depth, const TensorSpec& spec);

  void enter(Scope scope) { levels_.push_back({std::move(scope), {}, now_}); }
  // The steps emitted in the innermost scope so far.
  Block take_block() { return std::exchange(levels_.back().block, {}); }
  // Ends the innermost scope, and returns its steps that have not been taken.
  Block leave();
  int depth() const { return static_cast<int>(levels_.size()) - 1; }
  Scope& scope(int depth) { return levels_[depth].scope; }
  const Scope& scope(int depth) const { return levels_[depth].scope; }
  // The outermost loop that lies inside the scope at `depth`, if there is one.
  std::optional<int> loop_inside(int depth) const;
  bool is_in_loop() const { return loop_inside(0).has_value(); }

  // Counts a body of the step just emitted, and puts it below that in the dump and in profiles.
  void add_body(const std::string& title, const Block& body, std::int64_t times);
  // Like add_body, for a Cond's two branches. Their work counts as that of the larger.
  void add_branches(const std::array<Block, 2>& branches);
  // The program's next step is the first that may write a variable.
  void begin_writes();
  // Adds to the text of the steps that follow.
  void set_label(const std::string* label) { label_ = label; }
  // For the dump: the innermost loop moves `part`, which has a buffer of its own, through `whole`.
  void note_window(const Place& part, const Place& whole);

 protected:
  struct Buffer {
    // A buffer with no bytes is memory that the program is given, and is not planned.
    compile::Lifetime life{.first = -1};
    int depth = 0;
    Location location;
    runtime::TensorUse use;

    bool is_used() const { return life.first >= 0; }
  };

  Place allocate_in(int slot, int depth, const TensorSpec& spec, int copies = 1);
  // Memory that is given when the program runs.
  Place refer_to(Location location, int depth, DType dtype, graph::Layout layout);
  const std::vector<Buffer>& buffers() const { return buffers_; }

  // The step that is recorded next reads or writes so many bytes of the place.
  void touch(const Place& place, std::int64_t bytes);
  // Adds `next_` to the scope at `depth`, and gives its number. In an outer scope, it runs before
  // the body that is being built there. The text starts with the kernel's name.
  int record(int depth, const std::string& text);

  // Lays out the buffers of a slot in pieces of at most `piece_bytes`, and returns the pieces'
  // sizes. Buffers beyond the first piece move to the slots from `further_slots` on.
  std::vector<std::int64_t> assign_offsets(int slot, std::int64_t piece_bytes = compile::kOnePiece,
                                           int further_slots = 0);
  // Call it once all buffers have offsets. Returns the outermost steps.
  Block finish(Outline& outline);

  runtime::StepInfo next_;

 private:
  struct Level {
    Scope scope;
    Block block;
    std::int64_t start = 0;
    // The buffers of the enclosing scope that this one uses.
    std::vector<int> outer_buffers;
  };

  std::vector<runtime::TensorUse> tensors_when_fullest() const;

  std::vector<Buffer> buffers_;
  std::vector<Level> levels_ = std::vector<Level>(1);
  std::vector<runtime::StepInfo> infos_;
  std::optional<std::size_t> first_write_;
  // The number of steps so far, which is the clock of the lifetimes.
  std::int64_t now_ = 0;
  const std::string* label_ = nullptr;
  // The buffers that the next step uses, as text. See runtime::PlanOverrides::lists_uses.
  std::string uses_;
};

Place zeros_like(Builder& builder, const Place& place);
void emit_zeros(Builder& builder, const Place& to);
Place copy_of(Builder& builder, const Place& place);
// The place itself if it is memory in C order, and else a copy.
inline Place in_c_order(Builder& builder, const Place& place) {
  return place.is_dense() ? place : copy_of(builder, place);
}

// Moves a block's steps out of all of a builder's, which are in the order of their numbers.
template <class Steps>
Steps take_from(Steps& all, const Block& block) {
  Steps taken;
  taken.reserve(block.steps.size());
  for (const int number : block.steps) taken.push_back(std::move(all[number]));
  return taken;
}

}  // namespace steppe::lowering
