// Where a value's elements are (Place), and where they are wanted (Sink), while a program is being
// built.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/primitives/views.h"

namespace steppe::lowering {

// With each step of the loop at that depth, a place moves on by `stride`.
struct Move {
  int depth;
  std::int64_t stride;
  bool operator==(const Move&) const = default;
};

// A strided view of a buffer, as a kernel will address it. It holds no address: buffers get their
// offsets when the program is complete.
struct Place {
  // An Iota's elements are their own offsets. Neither it nor a Constant takes memory.
  enum class Kind : std::uint8_t { Memory, Constant, Iota };

  DType dtype = DType::Float32;
  graph::Layout layout;
  Kind kind = Kind::Memory;
  int buffer = -1;
  std::uint64_t bits = 0;
  std::vector<Move> moves;
  // These two describe the contents, so that copies can be shared and hoisted. `varies_at` is the
  // depth of the innermost scope in which they change. `value` tells apart the values that one
  // buffer holds in turn.
  int varies_at = 0;
  std::uint64_t value = 0;

  const Shape& shape() const { return layout.shape; }
  const Shape& strides() const { return layout.strides; }
  TensorSpec spec() const { return {dtype, layout.shape}; }
  Place with(graph::Layout other) const {
    return {dtype, std::move(other), kind, buffer, bits, moves, varies_at, value};
  }
  bool is_dense() const { return kind == Kind::Memory && layout.is_c_order(); }
  bool operator==(const Place& other) const {
    return buffer == other.buffer && dtype == other.dtype && kind == other.kind &&
           bits == other.bits && layout == other.layout && moves == other.moves;
  }
};

using Places = std::vector<Place>;

// Such as "b7(32, 128)", for dumps.
std::string to_string(const Place& place);

// So many elements along each axis of a value, from `start` on.
struct Box {
  Shape start;
  Shape count;

  bool operator==(const Box&) const = default;
};

// A place where a value must end up, and how it gets there (destination-passing style).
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
  // Set where the place is known to be this part of the parameter's own memory.
  std::optional<Box> part;

  bool accumulates() const { return mode == Mode::Accumulate; }
  bool overwrites() const { return mode == Mode::Overwrite; }
};

using Sinks = std::vector<Sink>;

// A running program has a table of base addresses, its *slots*. The first is that of its workspace.
inline constexpr int kWorkspaceSlot = 0;

// Where a buffer starts.
struct Location {
  int slot = kWorkspaceSlot;
  std::int64_t offset = 0;
};

}  // namespace steppe::lowering
