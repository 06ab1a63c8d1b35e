// The steps of PickAtMax and AddAtMax.
#include <cstring>

#include "cpu/loops.h"
#include "cpu/sharing.h"
#include "cpu/steps/chain.h"
#include "cpu/steps/kernel.h"
#include "graph/message.h"
#include "graph/primitive.h"
#include "graph/primitives/windows.h"
#include "system/machine.h"

namespace steppe::cpu {
namespace {

class MaximaStep final : public Step {
 public:
  MaximaStep(Builder& builder, const graph::Node& node, const Place& keys, const Place& values,
             const Place& out, Sharing sharing)
      : grid_(keys.shape(), node.attributes.sliding),
        picks_(node.op == graph::Op::PickAtMax),
        kernels_(fold_kernels(out.dtype)),
        element_bytes_(size_of(out.dtype)),
        keys_(builder.use(keys)),
        values_(builder.use(values)),
        out_(builder.use(out)),
        sharing_(sharing) {}

  void run(const Frame& frame) const override {
    const std::int64_t per_item = std::ssize(grid_.line_offsets);
    // In AddAtMax, the lines of one item may add to the same elements, so one thread takes them
    // all.
    sharing_.run(grid_.items * per_item, picks_ ? 1 : per_item, [&](runtime::Range lines, int) {
      for (std::int64_t line = lines.begin; line < lines.end; ++line) {
        const std::int64_t source =
            (line / per_item * grid_.item_size + grid_.line_offsets[line % per_item]) *
            element_bytes_;
        const std::int64_t pooled = line * grid_.line_length * grid_.columns * element_bytes_;
        if (!picks_ && line % per_item == 0) {
          std::memset(frame[out_] + source, 0, grid_.item_size * element_bytes_);
        }
        (picks_ ? kernels_->pick_at_max : kernels_->add_at_max)(
            {grid_.line_length, grid_.columns, grid_.window_stride, grid_.element_offsets.data(),
             std::ssize(grid_.element_offsets), frame[keys_] + source,
             frame[values_] + (picks_ ? source : pooled),
             frame[out_] + (picks_ ? pooled : source)});
      }
    });
  }

 private:
  graph::WindowGrid grid_;
  bool picks_;
  const FoldKernels* kernels_;
  std::int64_t element_bytes_;
  Operand keys_, values_, out_;
  Sharing sharing_;
};

}  // namespace

Place emit_window_maxima(Builder& builder, const graph::Node& node,
                         const std::vector<Place>& inputs, const Sink* sink) {
  const Place keys = in_c_order(builder, inputs[0]);
  const Place values = inputs[1] == inputs[0] ? keys : in_c_order(builder, inputs[1]);
  Place out = dense_destination(builder, node.spec, sink);
  const auto terms = static_cast<std::int64_t>(graph::cost_of(node).elements);
  builder.count_elements(terms);
  const Sharing sharing(builder, static_cast<double>(terms) / system::rates().elements);
  builder.emit(
      std::make_unique<MaximaStep>(builder, node, keys, values, out, sharing),
      graph::message(graph::primitive(node.op).name, " ", to_string(keys), ", ", to_string(values),
                     " -> ", to_string(out), threads_note(sharing.threads)));
  return out;
}

}  // namespace steppe::cpu
