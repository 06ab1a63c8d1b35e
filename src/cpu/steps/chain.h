// A chain is a set of fused element-wise ops. It runs as a short sequence of vector loops over one
// tile at a time, within the L1 cache.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "cpu/builder.h"
#include "graph/tile.h"

namespace steppe::cpu {

class Chain {
 public:
  explicit Chain(Shape shape) : shape_(std::move(shape)) {}

  // Each returns the number of a value. Places have the chain's shape.
  int input(const Place& place);
  // A value without a place is a temporary, which exists for one tile at a time.
  int apply(std::string_view name, graph::TileLoop loop, std::vector<int> inputs, DType dtype,
            std::optional<Place> place);

  // Returns `value` itself if it already has that dtype.
  int cast(int value, DType to);

  // Gives `value` a place, if it is the newest value and has none. Returns whether it did.
  bool place_newest(int value, const Place& place);

  // Sums a float32 or float64 value along `axes`. The total must be in C order, with those axes of
  // length 1, and must not be an Overwrite.
  void sum(int value, const std::vector<int>& axes, const Sink& total);

  void emit(Builder& builder);

  enum class Role : std::uint8_t { Input, Computed, Sum, AddedSum };
  struct Value {
    DType dtype;
    // A sum's place has stride 0 along the axes that it sums.
    std::optional<Place> place;
    Role role;

    bool is_output() const { return role == Role::Computed && place; }
    bool is_sum() const { return role >= Role::Sum; }
  };
  struct Instruction {
    std::string_view name;
    // Null for a sum.
    graph::TileLoop loop;
    std::vector<int> inputs;
    int out;
  };

 private:
  void spread_small_inputs(Builder& builder);
  void flatten_tiny_items(Builder& builder);
  void merge_axes();
  void stage_in_tiles();
  std::string describe() const;

  Shape shape_;
  // How many axes `choose_rows` moved the rows' axis past.
  int inner_axes_ = 0;
  std::vector<Value> values_;
  std::vector<Instruction> instructions_;
};

void emit_copy(Builder& builder, const Place& from, const Place& to);
// Returns `from` if it has that dtype, and otherwise a cast of it in C order.
Place as_dtype(Builder& builder, const Place& from, DType dtype);
void emit_add(Builder& builder, const Place& term, const Place& total);

}  // namespace steppe::cpu
