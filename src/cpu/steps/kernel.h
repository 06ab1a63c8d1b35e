// The steps of the primitives that are neither element-wise nor control.
#pragma once

#include <vector>

#include "cpu/builder.h"

namespace steppe::cpu {

// An Emitter emits the steps of one node, and returns the place of its result. That is the sink's
// place if it could write there directly. Otherwise the caller delivers the result. `sink` may be
// null.
using Emitter = Place (*)(Builder& builder, const graph::Node& node,
                          const std::vector<Place>& inputs, const Sink* sink);

// `inputs` may leave out the node's addend, if that has already been accumulated into the sink.
Place emit_dot(Builder&, const graph::Node&, const std::vector<Place>& inputs, const Sink*);
Place emit_reduce(Builder&, const graph::Node&, const std::vector<Place>& inputs, const Sink*);
// ArgMax and Cumsum.
Place emit_along_axis(Builder&, const graph::Node&, const std::vector<Place>& inputs, const Sink*);
Place emit_sum_products(Builder&, const graph::Node&, const std::vector<Place>& inputs,
                        const Sink*);
Place emit_add_windows(Builder&, const graph::Node&, const std::vector<Place>& inputs, const Sink*);
// PickAtMax and AddAtMax.
Place emit_window_maxima(Builder&, const graph::Node&, const std::vector<Place>& inputs,
                         const Sink*);
Place emit_gather(Builder&, const graph::Node&, const std::vector<Place>& inputs, const Sink*);
Place emit_scatter(Builder&, const graph::Node&, const std::vector<Place>& inputs, const Sink*);
Place emit_all_reduce(Builder&, const graph::Node&, const std::vector<Place>& inputs, const Sink*);
Place emit_matrices(Builder&, const graph::Node&, const std::vector<Place>& inputs, const Sink*);
Place emit_fourier(Builder&, const graph::Node&, const std::vector<Place>& inputs, const Sink*);
Place emit_iota(Builder&, const graph::Node&, const std::vector<Place>& inputs, const Sink*);
// ArgSort and TopK.
Place emit_sort(Builder&, const graph::Node&, const std::vector<Place>& inputs, const Sink*);
Place emit_check_index(Builder&, const graph::Node&, const std::vector<Place>& inputs, const Sink*);
Place emit_slice_at(Builder&, const graph::Node&, const std::vector<Place>& inputs, const Sink*);
Place emit_update_slice(Builder&, const graph::Node&, const std::vector<Place>& inputs,
                        const Sink*);
// Any op, by its plain kernel.
Place emit_reference(Builder&, const graph::Node&, const std::vector<Place>& inputs, const Sink*);

inline Emitter emitter_of(graph::Op op) {
  using graph::Op;
  switch (op) {
    case Op::Iota: return emit_iota;
    case Op::Dot: return emit_dot;
    case Op::Reduce: return emit_reduce;
    case Op::SumProducts: return emit_sum_products;
    case Op::AddWindows: return emit_add_windows;
    case Op::PickAtMax:
    case Op::AddAtMax: return emit_window_maxima;
    case Op::Gather: return emit_gather;
    case Op::Scatter: return emit_scatter;
    case Op::AllReduce: return emit_all_reduce;
    case Op::ArgMax:
    case Op::Cumsum: return emit_along_axis;
    case Op::ArgSort:
    case Op::TopK: return emit_sort;
    case Op::CheckIndex: return emit_check_index;
    case Op::SliceAt: return emit_slice_at;
    case Op::UpdateSlice: return emit_update_slice;
    case Op::Fft:
    case Op::Rfft:
    case Op::RfftTransposed: return emit_fourier;
    default: return graph::is_on_matrices(op) ? emit_matrices : emit_reference;
  }
}

// Copies unless both places have the same address. That happens for a variable that is updated in
// place, and is known only at run time.
void emit_copy_unless_same(Builder& builder, const Place& from, const Place& to);
// Emits a step that only checks the Scatter's indices, and throws its error for a bad one.
void emit_index_check(Builder& builder, const graph::Node& scatter, const Place& indices);

// The sink's place if a kernel that writes in C order can use it, or else new memory.
inline Place dense_destination(Builder& builder, const TensorSpec& spec, const Sink* sink) {
  const bool fits = sink != nullptr && !sink->accumulates() && sink->place.layout.is_c_order();
  return fits ? sink->place : builder.allocate(spec);
}

// A step made of a function of the frame.
template <class Fn>
std::unique_ptr<Step> make_step(Fn fn) {
  struct FunctionStep final : Step {
    explicit FunctionStep(Fn given) : fn(std::move(given)) {}
    void run(const Frame& frame) const override { fn(frame); }
    Fn fn;
  };
  return std::make_unique<FunctionStep>(std::move(fn));
}

}  // namespace steppe::cpu
