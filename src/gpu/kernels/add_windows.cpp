// The kernel of AddWindows (col2im). Each element of the result gathers from the windows that cover
// it.
#include "gpu/kernels/kernels.h"

namespace steppe::gpu {
namespace {

using graph::message;

// The inputs have the axes (before..., windows..., within a window..., after...). In the result,
// one axis for each sliding dimension replaces the middle two groups.
void write_element(Source& s, const Code& i, const graph::Sliding& sliding, const Places& inputs,
                   const Place& out) {
  const int first = sliding.axis, rank = sliding.rank();
  // The first sets of strides extract the element's position along each sliding axis. The rest give
  // its offset along each input's other axes.
  std::vector<Shape> strides;
  for (int d = 0; d < rank; ++d) strides.emplace_back(out.shape().size(), 0)[first + d] = 1;
  for (const Place& input : inputs) {
    strides.push_back(graph::joined(graph::part_of(input.strides(), 0, first), Shape(rank, 0),
                                    graph::part_of(input.strides(), first + 2 * rank)));
  }
  const Codes found = s.offsets(i, out.shape(), strides);
  Codes offsets = graph::part_of(found, rank);

  const Code total = s.let(type_of(out.dtype), 0);
  for (int d = 0; d < rank; ++d) {
    const Code k = s.open_loop("0", s.word(sliding.lengths[d]));
    const Code start = s.index(found[d], " - ", k, " * ", s.word(sliding.dilations[d]));
    const Code stride = s.word(sliding.strides[d]);
    const Code window = s.index(start, " / ", stride);
    s.line("if (", start, " < 0 || ", window, " * ", stride, " != ", start, " || ", window,
           " >= ", s.word(inputs[0].shape()[first + d]), ") continue;");
    for (std::size_t j = 0; j < inputs.size(); ++j) {
      offsets[j] = s.index(offsets[j], " + ", window, " * ", s.word(inputs[j].strides()[first + d]),
                           " + ", k, " * ", s.word(inputs[j].strides()[first + rank + d]));
    }
  }
  Code term = s.load(inputs[0], offsets[0]);
  if (inputs.size() == 2) term += " * " + s.load(inputs[1], offsets[1]);
  s.line(total, " += ", term, ";");
  for (int d = 0; d < rank; ++d) s.close();
  s.store(out, i, total);
}

}  // namespace

Place emit_add_windows(Builder& builder, const graph::Node& node, const Places& inputs,
                       const Place* wanted) {
  Place out = dense_destination(builder, node.spec, wanted);
  builder.launch({message("add_windows ", to_string(inputs[0]), " -> ", to_string(out))},
                 [&](Source& s) {
                   s.for_each(element_count(out.shape()), [&](const Code& i) {
                     write_element(s, i, node.attributes.sliding, inputs, out);
                   });
                 });
  return out;
}

}  // namespace steppe::gpu
