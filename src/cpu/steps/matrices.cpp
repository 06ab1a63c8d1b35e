// The step of the primitives that work on whole matrices. Threads share out the batch.
#include "graph/primitives/matrices.h"

#include <algorithm>

#include "cpu/steps/kernel.h"
#include "graph/message.h"
#include "graph/primitive.h"
#include "runtime/thread_pool.h"

namespace steppe::cpu {

Place emit_matrices(Builder& builder, const graph::Node& node, const std::vector<Place>& inputs,
                    const Sink* sink) {
  const Place& a = inputs.front();
  const Place& b = inputs.back();
  const graph::MatrixBatch batch(node, {a.layout, b.layout});
  Place out = dense_destination(builder, node.spec, sink);
  const double cycles = batch.cycles_each() * static_cast<double>(batch.count());
  const auto parts =
      static_cast<int>(std::clamp<std::int64_t>(batch.count(), 1, builder.parts_for(cycles)));
  // Loops pace their checks for Ctrl-C by this count.
  builder.count_elements(static_cast<std::int64_t>(cycles));
  builder.need_scratch(batch.scratch_bytes());
  builder.emit(make_step([=, first = builder.use(a), second = builder.use(b),
                          to = builder.use(out)](const Frame& frame) {
                 runtime::parallel(parts, [&](int part) {
                   const runtime::Range share = runtime::share_of(batch.count(), part, parts);
                   batch.run(share.begin, share.end, frame[first], frame[second], frame[to],
                             frame.scratch(part));
                 });
               }),
               graph::message(graph::primitive(node.op).name, " ", to_string(a),
                              inputs.size() == 2 ? " " + to_string(b) : "", " -> ", to_string(out),
                              threads_note(parts)));
  return out;
}

}  // namespace steppe::cpu
