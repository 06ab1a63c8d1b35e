// The step of the decompositions and solvers. Threads share out the batch, and small matrices go
// side by side.
#include "graph/primitives/matrices.h"

#include <algorithm>
#include <cmath>

#include "cpu/loops.h"
#include "cpu/sharing.h"
#include "cpu/steps/kernel.h"
#include "cpu/steps/matrix_place.h"
#include "cpu/steps/side_by_side.h"
#include "cpu/steps/tiling.h"
#include "cpu/steps/triangles.h"
#include "graph/message.h"
#include "graph/primitive.h"

namespace steppe::cpu {
namespace {

// Beyond this many rows or columns, Eigen's kernels for one matrix are as fast, as measured on Zen
// 3.
std::int64_t largest_side_by_side(graph::Op op) {
  return op == graph::Op::Eigh ? 24 : op == graph::Op::Svd ? 48 : 96;
}

// Whether to run the matrices side by side in vector lanes. That gains about as much as doubling
// the threads, so the batch must fill a vector for at least half of the threads.
bool is_small_batch(graph::Op op, const Place& a, const Place& b, std::int64_t count, int parts) {
  return count >= kernels().fold64.lanes * std::max(parts / 2, 1) &&
         kernels().small_matrices(op) != nullptr && element_count(a.shape()) > 0 &&
         std::max({rows_of(a), columns_of(a), columns_of(b)}) <= largest_side_by_side(op);
}

class SmallMatricesStep final : public Step {
 public:
  SmallMatricesStep(Builder& builder, graph::Op op, const graph::MatrixBatch& batch,
                    const Places& inputs, const Place& out)
      : kernel_(kernels().small_matrices(op)),
        lanes_(kernels().fold64.lanes),
        sizes_{rows_of(inputs[0]), columns_of(inputs[0]), columns_of(inputs.back())},
        blocks_(builder, batch.count(), sizes_.rows * sizes_.columns > 64 ? lanes_ : 5 * lanes_,
                batch.cycles_each() / 2) {
    const int batch_axes = static_cast<int>(out.shape().size()) - 2;
    for (const Place& input : inputs) places_.emplace_back(builder, input, batch_axes);
    places_.emplace_back(builder, out, batch_axes);
    for (const SideBySide& place : places_)
      starts_.push_back(starts_.back() + place.bytes(padded(blocks_.width())));
    builder.need_scratch(starts_.back());
    if (op == graph::Op::Svd) second_try_ = {batch, builder.use(inputs[0], 0), builder.use(out, 0)};
  }

  int parts() const { return blocks_.parts(); }

  void run(const Frame& frame) const override {
    blocks_.run(frame, [&](std::byte* scratch, runtime::Range items) {
      const auto block = [&](std::size_t i) {
        return reinterpret_cast<double*>(scratch + starts_[i]);
      };
      const std::size_t last = places_.size() - 1;
      const std::int64_t width = padded(items.size());
      // Garbage in the unused lanes might take long to converge.
      if (width != items.size()) std::fill(block(0), block(last), 0.0);
      for (std::size_t i = 0; i < last; ++i)
        places_[i].gather(frame, items, scratch + starts_[i], width);
      kernel_({sizes_.rows, sizes_.columns, sizes_.sides, width, block(0), block(last - 1),
               block(last)});
      places_[last].scatter(scratch + starts_[last], width, items, frame);
      for (std::int64_t i = items.begin; second_try_ && i < items.end; ++i) {
        if (!std::isnan(block(last)[i - items.begin])) continue;
        second_try_->batch.run(i, i + 1, frame[second_try_->in], frame[second_try_->in],
                               frame[second_try_->out], nullptr);
      }
    });
  }

 private:
  // Eigen's kernel, for the matrices on which the vector kernel gives up.
  struct SecondTry {
    graph::MatrixBatch batch;
    Operand in, out;
  };

  std::int64_t padded(std::int64_t count) const { return ceil_div(count, lanes_) * lanes_; }

  SmallMatrixKernel kernel_;
  std::int64_t lanes_;
  SmallMatrices sizes_;
  Blocks blocks_;
  // The operands and then the result. `starts_` has the offset of each one's block in the scratch.
  std::vector<SideBySide> places_;
  Shape starts_{0};
  std::optional<SecondTry> second_try_;
};

// Smaller matrices keep the rounding of the reference kernels, so that the same matrices are
// singular. With one right-hand side, packing the triangle would take as long as Eigen's solve.
bool takes_panels(graph::Op op, const Place& a, const Place& b) {
  using graph::Op;
  const bool solves = op == Op::SolveLower || op == Op::SolveUpper;
  return element_count(b.shape()) > 0 &&
         (solves ? rows_of(a) > 16 && columns_of(b) > 1 : op == Op::Cholesky && rows_of(a) > 32);
}

// Threads divide the batch. If it is too small, they also divide a solve's columns.
class PanelsStep final : public Step {
 public:
  PanelsStep(Builder& builder, graph::Op op, const Places& inputs, const Place& out, double cycles)
      : op_(op),
        triangles_(rows_of(out)),
        a_(builder, inputs.front()),
        b_(builder, inputs.back()),
        out_(builder.use(out)),
        count_(std::ssize(a_.starts)) {
    const std::int64_t panels = ceil_div(columns_of(out), triangles_.panel_columns());
    if (op != graph::Op::Cholesky)
      shares_ = std::min(ceil_div(builder.parts_for(cycles), count_), panels);
    sharing_ = Sharing(builder, cycles, count_ * shares_);
    builder.need_scratch(triangles_.scratch_bytes());
  }

  int parts() const { return sharing_.threads; }

  void run(const Frame& frame) const override {
    sharing_.run(count_ * shares_, 1, [&](runtime::Range tasks, int seat) {
      auto* const scratch = reinterpret_cast<double*>(frame.scratch(seat));
      for (std::int64_t task = tasks.begin; task < tasks.end; ++task) {
        const std::int64_t item = task / shares_;
        const MatrixView a = a_.at(frame, item), b = b_.at(frame, item);
        double* const out = reinterpret_cast<double*>(frame[out_]) + item * b.rows * b.columns;
        if (op_ == graph::Op::Cholesky) {
          triangles_.cholesky(a, out, scratch);
        } else {
          const runtime::Range columns =
              runtime::share_of(b.columns, task % shares_, shares_, triangles_.panel_columns());
          triangles_.solve(a, op_ == graph::Op::SolveUpper, b, columns, out, scratch);
        }
      }
    });
  }

 private:
  struct Matrices {
    Matrices(Builder& builder, const Place& place)
        : first(builder.use(place)),
          view{nullptr, rows_of(place), columns_of(place), strides_of(place).row,
               strides_of(place).column} {
      for (std::size_t axis = 0; axis + 2 < place.shape().size(); ++axis) {
        for (const std::int64_t start : std::exchange(starts, {})) {
          for (std::int64_t i = 0; i < place.shape()[axis]; ++i)
            starts.push_back(start + i * place.strides()[axis]);
        }
      }
    }
    MatrixView at(const Frame& frame, std::int64_t item) const {
      MatrixView one = view;
      one.data = reinterpret_cast<const double*>(frame[first]) + starts[item];
      return one;
    }

    Operand first;
    MatrixView view;
    Shape starts{0};
  };

  graph::Op op_;
  Triangles triangles_;
  Matrices a_, b_;
  Operand out_;
  std::int64_t count_, shares_ = 1;
  Sharing sharing_;
};

}  // namespace

Place emit_matrices(Builder& builder, const graph::Node& node, const std::vector<Place>& inputs,
                    const Sink* sink) {
  const Place& a = inputs.front();
  const Place& b = inputs.back();
  const graph::MatrixBatch batch(node, {a.layout, b.layout});
  Place out = dense_destination(builder, node.spec, sink);
  const double cycles = batch.cycles_each() * static_cast<double>(batch.count());
  // Loops pace their checks for Ctrl-C by this count.
  builder.count_elements(static_cast<std::int64_t>(cycles));
  const std::string text =
      graph::message(graph::primitive(node.op).name, " ", to_string(a),
                     inputs.size() == 2 ? " " + to_string(b) : "", " -> ", to_string(out));
  const Sharing sharing(builder, cycles, batch.count());
  if (is_small_batch(node.op, a, b, batch.count(), sharing.threads)) {
    auto step = std::make_unique<SmallMatricesStep>(builder, node.op, batch, inputs, out);
    const std::string note = " side by side" + threads_note(step->parts());
    builder.emit(std::move(step), text + note);
    return out;
  }
  if (takes_panels(node.op, a, b)) {
    // `cycles` estimates Eigen's kernels, whose vectors have two lanes.
    auto step = std::make_unique<PanelsStep>(builder, node.op, inputs, out,
                                             2 * cycles / kernels().fold64.lanes);
    const std::string note = " in panels" + threads_note(step->parts());
    builder.emit(std::move(step), text + note);
    return out;
  }
  builder.need_scratch(batch.scratch_bytes());
  builder.emit(make_step([=, first = builder.use(a), second = builder.use(b),
                          to = builder.use(out)](const Frame& frame) {
                 sharing.run(batch.count(), 1, [&](runtime::Range share, int seat) {
                   batch.run(share.begin, share.end, frame[first], frame[second], frame[to],
                             frame.scratch(seat));
                 });
               }),
               text + threads_note(sharing.threads));
  return out;
}

}  // namespace steppe::cpu
