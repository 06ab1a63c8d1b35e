#include "cpu/guarded_dot.h"

#include <cmath>

#include "cpu/loops.h"
#include "cpu/steps/chain.h"
#include "cpu/steps/kernel.h"
#include "graph/message.h"
#include "graph/primitives/dot.h"
#include "graph/traverse.h"

namespace steppe::cpu {
namespace {

using graph::joined;
using graph::part_of;

template <class T>
class RecomputeNanStep final : public Step {
 public:
  RecomputeNanStep(Builder& builder, const graph::Node& node, const Place& a, const Place& b,
                   const Place& out)
      : a_(builder.use(a, 0)),
        b_(builder.use(b, 0)),
        out_(builder.use(out)),
        multiply_(node.attributes.fold),
        add_up_(kernels().along_axis(out.dtype)->fold_each_row),
        shape_(out.shape()),
        count_(element_count(shape_)) {
    const graph::DotAxes axes(node);
    const std::size_t batch = axes.batch_axes;
    const std::size_t after_m = batch + axes.m_axes;
    const std::size_t after_k = batch + axes.k_axes;
    a_strides_ = joined(part_of(a.strides(), 0, after_m), Shape(axes.n_axes, 0));
    b_strides_ = joined(part_of(b.strides(), 0, batch), Shape(axes.m_axes, 0),
                        part_of(b.strides(), after_k));
    depth_ = part_of(a.shape(), after_m);
    a_depth_strides_ = part_of(a.strides(), after_m);
    b_depth_strides_ = part_of(b.strides(), batch, after_k);
  }

  void run(const Frame& frame) const override {
    T* out = reinterpret_cast<T*>(frame[out_]);
    T total = 0;
    if (count_ > 0) add_up_(graph::Op::Add, {out, 1, count_, count_, 1}, &total, false);
    if (!std::isnan(total)) return;
    const T* const a = reinterpret_cast<const T*>(frame[a_]);
    const T* const b = reinterpret_cast<const T*>(frame[b_]);
    graph::for_each_offset(shape_, a_strides_, b_strides_, [&](std::int64_t i, std::int64_t j) {
      if (std::isnan(*out)) *out = guarded_sum(a + i, b + j);
      ++out;
    });
  }

 private:
  T guarded_sum(const T* a, const T* b) const {
    double total = 0;
    graph::for_each_offset(depth_, a_depth_strides_, b_depth_strides_,
                           [&](std::int64_t i, std::int64_t j) {
                             total += graph::term_of_dot<double>(multiply_, a[i], b[j]);
                           });
    return static_cast<T>(total);
  }

  Operand a_, b_, out_;
  graph::Op multiply_;
  AxisKernels::Fold add_up_;
  Shape shape_;
  std::int64_t count_;
  Shape a_strides_, b_strides_, depth_, a_depth_strides_, b_depth_strides_;
};

}  // namespace

Place emit_guarded_dot(Builder& builder, const graph::Node& node, const Places& inputs) {
  const Place& a = inputs[0];
  const Place& b = inputs[1];
  Place out = emit_dot(builder, node, {a, b}, nullptr);
  std::unique_ptr<Step> step;
  if (out.dtype == DType::Float32) {
    step = std::make_unique<RecomputeNanStep<float>>(builder, node, a, b, out);
  } else {
    step = std::make_unique<RecomputeNanStep<double>>(builder, node, a, b, out);
  }
  builder.emit(std::move(step), graph::message("mend NaN in ", to_string(out)));
  if (inputs.size() == 3) emit_add(builder, inputs[2], out);
  return out;
}

}  // namespace steppe::cpu
