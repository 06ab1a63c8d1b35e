// Follows the elements of a matrix back through the views that it was made by.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "compile/quantised/nesting.h"

namespace steppe::compile {

// Element (i, j) of a matrix is element offset + i / run[0] * stride[0] + j / run[1] * stride[1]
// of a value in C order.
struct StridedMatrix {
  struct Side {
    // With a length of 1, all positions have the same element.
    std::int64_t length = 1, stride = 0, run = 1;
    bool operator==(const Side&) const = default;
  };

  Nested source;
  std::int64_t offset = 0;
  std::array<Side, 2> sides;

  // Of the sides' lengths, in the source's graph.
  Tensor view() const;
  bool operator==(const StridedMatrix&) const = default;
};

// Where in a value each element of the matrix lies. The index along each of the matrix's two sides
// is written in mixed-radix digits, and each digit moves along one axis of the value, or along
// none.
class MatrixWalk {
 public:
  // The first `axes` of the value make one side, and the rest the other.
  MatrixWalk(const Nested& value, int axes);

  // The value reached. The walk has passed every view that it can.
  const Nested& value() const { return value_; }
  const Tensor& tensor() const { return value_.tensor; }
  std::int64_t length(int side) const { return lengths_[side]; }

  // For an element-wise op.
  MatrixWalk into_operand(std::size_t i) const;
  // For a Concat whose two parts take turns along a side, with so many positions each.
  struct Turns {
    int side;
    std::int64_t run;
  };
  std::optional<Turns> turns() const;
  // For such a Concat with runs of one position: the walk into one part, and the side.
  std::optional<std::pair<MatrixWalk, int>> into_alternate(int part) const;
  // For a Gather. Along `side`, the walk into the table goes through its rows in order.
  MatrixWalk into_indices() const;
  std::optional<MatrixWalk> into_table(int side) const;

  std::optional<StridedMatrix> strided() const;

 private:
  struct Digit {
    int side;
    // It is the index / run % length.
    std::int64_t run, length;
    int axis;
    std::int64_t step;
  };

  MatrixWalk moved_to(const Nested& value) &&;
  bool pass_view();
  bool reshape(const Shape& shape);
  // As if the value had one axis. Digits that can be are joined.
  std::pair<std::int64_t, std::vector<Digit>> flattened() const;
  bool is_highest(const Digit& digit) const {
    return digit.run * digit.length >= lengths_[digit.side];
  }

  Nested value_;
  std::array<std::int64_t, 2> lengths_{1, 1};
  Shape start_;
  std::vector<Digit> digits_;
};

}  // namespace steppe::compile
