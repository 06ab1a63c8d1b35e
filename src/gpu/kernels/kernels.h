// The kernels that a program is made of. Each adds its launches to the builder.
#pragma once

#include "gpu/builder.h"
#include "graph/traverse.h"

namespace steppe::gpu {

// The kernel of a region (see regions.h). Each node in `stores` is written to all the places given
// there. Stores and inputs together must number under kMostPointers.
void emit_region(Builder& builder, const Tensors& region, const graph::NodeMap<Place>& inputs,
                 const graph::NodeMap<Places>& stores);
// Reduces the first axis of parts[i] by folds[i], and writes the result to all places in stores[i].
void emit_fold_of_parts(Builder& builder, const std::vector<graph::Op>& folds, const Places& parts,
                        const std::vector<Places>& stores);
void emit_copy(Builder& builder, const Place& from, const Place& to);

// An Emitter launches the kernels of one node, and returns the place of its result. That is
// `wanted`, if it is not null and its layout suits the kernel.
using Emitter = Place (*)(Builder& builder, const graph::Node& node, const Places& inputs,
                          const Place* wanted);
Place emit_product(Builder&, const graph::Node&, const Places& inputs, const Place* wanted);
Place emit_convolve(Builder&, const graph::Node&, const Places& inputs, const Place* wanted);
Place emit_gather(Builder&, const graph::Node&, const Places& inputs, const Place* wanted);
// Takes a Scatter as `expand` leaves it: its indices are valid, and if they are many, a fourth
// operand gives the order that sorts them.
Place emit_scatter(Builder&, const graph::Node&, const Places& inputs, const Place* wanted);
Place emit_cumsum(Builder&, const graph::Node&, const Places& inputs, const Place* wanted);
Place emit_sort(Builder&, const graph::Node&, const Places& inputs, const Place* wanted);
Place emit_add_windows(Builder&, const graph::Node&, const Places& inputs, const Place* wanted);

// A Gather's index, with negative values wrapped if the Gather allows them. An index out of range
// is reported in the status, and becomes 0.
struct CheckedIndex {
  Code index, is_valid;
};
CheckedIndex check_index(Source& source, const graph::Node& gather, const Place& status,
                         const Code& given);

// Whether a Dot's dtype and size make it one for the vendor's BLAS. The library may still refuse
// it.
bool is_for_library(const graph::Node& dot, const Traits& traits);

// The greatest power of two that is known to divide the address of the place's first element.
std::int64_t alignment_of(const Place& place);
// Whether matrices are column-major, that is, whether one of their `row_axes` has stride 1.
bool lies_by_columns(const graph::Layout& layout, int batch_axes, int row_axes);

inline Place dense_destination(Builder& builder, const TensorSpec& spec, const Place* wanted) {
  return wanted != nullptr && wanted->is_dense() ? *wanted : builder.allocate(spec);
}

// The offset in a place of element number `flat`, counted over its axes [first, end).
inline Code offset_along(Source& source, const Code& flat, const Place& place, std::size_t first,
                         std::size_t end) {
  return source.offsets(flat, graph::part_of(place.shape(), first, end),
                        {graph::part_of(place.strides(), first, end)})[0];
}

}  // namespace steppe::gpu
