// The kernels that a program is made of. Each adds its launches to the builder.
#pragma once

#include "gpu/builder.h"
#include "graph/traverse.h"

namespace steppe::gpu {

// A region of regions.h. Each of its nodes in `stores` is written to all the places given there.
// Their number and that of its inputs are under kMostPointers.
void emit_region(Builder& builder, const Tensors& region, const graph::NodeMap<Place>& inputs,
                 const graph::NodeMap<Places>& stores);
// Folds the first axis of each of `parts` away, into all of that one's places.
void emit_fold_of_parts(Builder& builder, const std::vector<graph::Op>& folds, const Places& parts,
                        const std::vector<Places>& stores);
void emit_copy(Builder& builder, const Place& from, const Place& to);

// Each of these gives the place of the node's result, which is `wanted` if that suits it. That may
// be null.
using Emitter = Place (*)(Builder& builder, const graph::Node& node, const Places& inputs,
                          const Place* wanted);
Place emit_product(Builder&, const graph::Node&, const Places& inputs, const Place* wanted);
Place emit_convolve(Builder&, const graph::Node&, const Places& inputs, const Place* wanted);
Place emit_gather(Builder&, const graph::Node&, const Places& inputs, const Place* wanted);
// As `expand` leaves it: with valid indices, and with the order that sorts them if they are many.
Place emit_scatter(Builder&, const graph::Node&, const Places& inputs, const Place* wanted);
Place emit_cumsum(Builder&, const graph::Node&, const Places& inputs, const Place* wanted);
Place emit_sort(Builder&, const graph::Node&, const Places& inputs, const Place* wanted);
Place emit_add_windows(Builder&, const graph::Node&, const Places& inputs, const Place* wanted);

// The index that a Gather was given, wrapped if it does that. One that is out of range is reported
// in the status, and becomes 0.
struct CheckedIndex {
  Code index, is_valid;
};
CheckedIndex check_index(Source& source, const graph::Node& gather, const Place& status,
                         const Code& given);

// Whether a Dot goes to the driver's library, if its operands suit that.
bool is_for_library(const graph::Node& dot, const Traits& traits);

// The greatest power of two that is known to divide the address of its first element.
std::int64_t alignment_of(const Place& place);
// Whether neighbours in memory are in the same column, of matrices whose rows have so many axes.
bool lies_by_columns(const graph::Layout& layout, int batch_axes, int row_axes);

inline Place dense_destination(Builder& builder, const TensorSpec& spec, const Place* wanted) {
  return wanted != nullptr && wanted->is_dense() ? *wanted : builder.allocate(spec);
}

// Where element `flat` of the axes [first, end) of a place lies.
inline Code offset_along(Source& source, const Code& flat, const Place& place, std::size_t first,
                         std::size_t end) {
  return source.offsets(flat, graph::part_of(place.shape(), first, end),
                        {graph::part_of(place.strides(), first, end)})[0];
}

}  // namespace steppe::gpu
