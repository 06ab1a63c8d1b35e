// A small tensor as a list of its elements, each of which is a lane of some vector, an address in
// memory, or a constant. So views and joins cost nothing, and each op packs the elements that it
// needs.
#pragma once

#include <functional>
#include <span>

#include "cpu/jit/routine/vector_ops.h"
#include "cpu/step.h"
#include "graph/primitives/views.h"
#include "graph/tile.h"

namespace steppe::cpu::unrolled {

using jit::Unsuitable;
using jit::Value;

struct Element {
  enum class Kind : std::uint8_t { Constant, Lane, Memory };

  Kind kind = Kind::Constant;
  // Whether its lane has 8 bytes.
  bool is_long = false;
  // For a Lane, the vector and the lane's first word. For Memory, the pointer and an offset in
  // bytes. For a Constant, `at` holds the bits.
  int source = 0;
  std::int64_t at = 0;

  bool operator==(const Element&) const = default;
};

using Elements = std::vector<Element>;

// The offset of each element, in C order.
Shape offsets_in(const graph::Layout& layout);
Elements picked(const Elements& base, const graph::Layout& layout);
Elements numbers(DType dtype, double value, std::size_t count = 1);

// Generated code calls it with the routine's frame.
using Callback = std::function<void(const Frame& frame, std::byte* memory)>;

// Writes operations on Elements into a routine.
class Lanes {
 public:
  // Mutable elements, such as a loop's carry or the result of a branch.
  struct Cells {
    DType dtype;
    std::size_t count;
    std::vector<int> numbers;
  };

  // An op on fewer than `fewest_packed` elements takes them one by one, which saves shuffles.
  Lanes(int vector_bytes, int fewest_packed);

  jit::Routine& routine() { return routine_; }
  std::vector<Callback>& callbacks() { return callbacks_; }
  int add_callback(Callback callback);

  // How many of `count` elements share a vector.
  std::size_t at_once(std::size_t count, DType dtype) const;
  // Packs the elements into the first lanes of one vector. Bools take lanes of the size of `dtype`.
  Value pack(std::span<const Element> elements, DType dtype, bool are_bools = false);
  Value flag(const Element& element) { return pack({&element, 1}, DType::Bool); }
  jit::VectorOps ops(std::size_t count, DType dtype);
  // Appends the vector's first `count` lanes to `to`.
  static void unpack(Value vector, std::size_t count, DType dtype, Elements& to);

  // Applies any element-wise op, giving the same bits as its vector loop. `dtype` is that of its
  // last input.
  Elements map(graph::Op op, DType dtype, const std::vector<Elements>& inputs);
  Elements cast(Elements x, DType from, DType to);

  // Allows loads through the pointer to touch all memory from the layout's first element to its
  // last. Returns the pointer.
  int spanning(int pointer, DType dtype, const graph::Layout& layout);
  static Elements in_memory(int pointer, DType dtype, const graph::Layout& layout);
  void store(const Elements& elements, DType dtype, int pointer, const graph::Layout& layout);
  // Reserves a C-order array in the frame, and returns its pointer and layout. The current block
  // must write it before reading it.
  std::pair<int, graph::Layout> reserve(const TensorSpec& spec);
  // Stores an int64 in the frame, and returns its word.
  int store_word(const Element& element);

  Cells add_cells(DType dtype, std::size_t count);
  Elements read(const Cells& cells);
  void write(const Cells& cells, const Elements& elements);

 private:
  struct Span {
    std::int64_t begin, end;
  };

  Element fetched(std::span<const Element> all, std::size_t index, DType dtype, jit::Width width);
  Elements called(graph::TileLoop loop, DType from, DType to, std::vector<Elements> inputs);
  void store_run(std::span<const Element> run, DType dtype, int pointer, std::int64_t offset);

  const int vector_bytes_, fewest_packed_;
  jit::Routine routine_;
  std::vector<Callback> callbacks_;
  std::unordered_map<int, Span> spans_;
};

}  // namespace steppe::cpu::unrolled
