// The weights of a product as its kernels see them.
#pragma once

#include <optional>

#include "cpu/builder.h"
#include "cpu/simd/stored_kernels.h"
#include "graph/primitives/quantised_dot.h"
#include "runtime/thread_pool.h"

namespace steppe::cpu {

// The operands of a QuantisedDot, except that plain floats may have batch axes.
struct WeightPlaces {
  Place codes;
  std::optional<Place> scales, zeros, groups;
  graph::QuantisedDot::Format format;

  // Copies those whose strides the kernels cannot take.
  void arrange(Builder& builder);
  // Whether adjacent codes run along the depth, and not along the columns.
  bool lines_are_columns() const;
  bool suits_nibble_tiles() const;
};

class StoredWeights {
 public:
  // Call it for arranged places, just before emitting the step.
  StoredWeights(Builder& builder, const WeightPlaces& places);

  // `offset` counts elements, for an item of a batch.
  StoredMatrix in(const Frame& frame, std::int64_t offset = 0) const;
  Patch patch(runtime::Range depth, runtime::Range columns) const {
    return lines_are_columns_ ? Patch{columns.begin, columns.end, depth.begin, depth.end}
                              : Patch{depth.begin, depth.end, columns.begin, columns.end};
  }
  // The index into StoredKernels' arrays.
  int kernel() const { return lines_are_columns_ ? 1 : 0; }
  bool lines_are_columns() const { return lines_are_columns_; }
  Codes codes() const { return matrix_.codes; }
  double bytes_a_weight() const;

 private:
  StoredMatrix matrix_;
  bool lines_are_columns_;
  std::int64_t element_bytes_;
  Operand codes_, scales_, zeros_, groups_;
};

}  // namespace steppe::cpu
