// The step of ArgSort and TopK. Threads share out the lanes.
#include <algorithm>
#include <limits>
#include <numeric>

#include "cpu/loops.h"
#include "cpu/sharing.h"
#include "cpu/simd/ordering_kernels.h"
#include "cpu/steps/kernel.h"
#include "graph/message.h"
#include "graph/primitive.h"
#include "system/machine.h"

namespace steppe::cpu {

Place emit_sort(Builder& builder, const graph::Node& node, const std::vector<Place>& inputs,
                const Sink* sink) {
  const graph::Attributes& a = node.attributes;
  const std::int64_t length = inputs[0].shape()[a.axis], kept = node.spec.shape[a.axis];
  if (length > std::numeric_limits<std::int32_t>::max() || element_count(node.spec.shape) == 0)
    return emit_reference(builder, node, inputs, sink);

  // Both the operand and the result are laid out with the sorted axis last.
  std::vector<int> order(node.spec.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + a.axis, order.begin() + a.axis + 1, order.end());
  const std::int64_t rows = element_count(node.spec.shape) / kept;
  Place in = inputs[0].with(inputs[0].layout.transposed(order));
  const auto as_rows = in.layout.reshaped({rows, length});
  if (!as_rows || (length > 1 && as_rows->strides[1] != 1)) in = copy_of(builder, in);
  in.layout = in.layout.reshaped({rows, length}).value();
  const graph::Layout moved =
      graph::Layout::c_order(graph::Layout::c_order(node.spec.shape).transposed(order).shape);
  const graph::Layout layout = moved.transposed(graph::inverse_order(order));
  Place out = layout.is_c_order() ? dense_destination(builder, node.spec, sink)
                                  : builder.allocate(node.spec).with(layout);

  const double elements = graph::cost_of(node).elements;
  const Sharing sharing(builder, elements / system::rates().elements, rows);
  const std::int64_t room = (length / kOrderSlack + 2) * kOrderSlack, size = size_of(in.dtype);
  const std::int64_t scratch_bytes = 4 * room * std::max<std::int64_t>(size, 4);
  const Place scratch = builder.allocate({DType::UInt8, {sharing.threads, scratch_bytes}});
  const RowOrder all{in.dtype,  length, kept,           a.fold == graph::Op::Max,
                     a.reverse, rows,   in.strides()[0]};
  builder.count_elements(rows * length);
  builder.emit(
      make_step([=, order_rows = kernels().order_rows, from = builder.use(in),
                 to = builder.use(out), work = builder.use(scratch, 0)](const Frame& frame) {
        sharing.run(rows, 1, [&](runtime::Range share, int seat) {
          RowOrder job = all;
          job.rows = share.size();
          job.in = frame[from] + share.begin * all.row_stride * size;
          job.out = reinterpret_cast<std::int64_t*>(frame[to]) + share.begin * kept;
          job.scratch = frame[work] + seat * scratch_bytes;
          job.room = room;
          order_rows(job);
        });
      }),
      graph::message(graph::primitive(node.op).name, " ", to_string(in), " -> ", to_string(out),
                     threads_note(sharing.threads)));
  return out;
}

}  // namespace steppe::cpu
