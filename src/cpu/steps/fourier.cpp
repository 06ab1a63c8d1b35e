// The step of the Fourier transforms, which takes as many signals side by side as a vector has
// lanes.
#include <cstring>
#include <optional>

#include "cpu/steps/fourier_plan.h"
#include "cpu/steps/fourier_tables.h"
#include "cpu/steps/kernel.h"
#include "cpu/steps/side_by_side.h"
#include "cpu/steps/tiling.h"
#include "graph/message.h"
#include "graph/primitive.h"

namespace steppe::cpu {
namespace {

using graph::Op;

// Signals that would take more memory than this side by side are transformed one at a time. This
// and the next bound are estimates.
constexpr std::int64_t kMostSignalBytes = std::int64_t{4} << 20;
// Short signals go in wider blocks, of about this many elements.
constexpr std::int64_t kSignalBlock = 512;

class FourierStep final : public Step {
 public:
  // `in` and `out` each hold the real parts, and then the imaginary parts if there are any.
  FourierStep(Builder& builder, Op op, const Places& in, const Places& out)
      : op_(op),
        dtype_(in[0].dtype),
        size_(size_of(dtype_)),
        length_((op == Op::RfftTransposed ? out : in)[0].shape().back()),
        in_pairs_(op != Op::Fft && length_ % 2 == 0),
        kernels_(kernels().fourier(dtype_)),
        tables_(takes_tables() ? std::optional(FourierTables(dtype_, length_)) : std::nullopt),
        plan_(dtype_, tables_ ? 1 : complex_length()),
        rows_(tables_ ? length_ / 2 + 1 : plan_.rows()),
        move_(cast_loop(dtype_, dtype_)),
        blocks_(
            builder, element_count(in[0].shape()) / in[0].shape().back(), widest(),
            2.0 * static_cast<double>(length_) + FourierPlan::cycles(*kernels_, complex_length())),
        plane_bytes_((ceil_div((rows_ + 1) * blocks_.width() * size_, kCacheLine) + 3) *
                     kCacheLine) {
    const int batch_axes = static_cast<int>(in[0].shape().size()) - 1;
    for (const Place& part : in) in_.emplace_back(builder, part, batch_axes);
    for (const Place& part : out) out_.emplace_back(builder, part, batch_axes);
    if (in_pairs_ && !tables_)
      untangling_ = untangling_factors(dtype_, length_, op == Op::RfftTransposed);
    builder.need_scratch(4 * plane_bytes_);
  }

  int parts() const { return blocks_.parts(); }

  void run(const Frame& frame) const override {
    blocks_.run(frame, [&](std::byte* scratch, runtime::Range items) {
      const auto plane = [&](int i) { return scratch + i * plane_bytes_; };
      Signals signals{items.size(), {plane(0), plane(1)}, {plane(2), plane(3)}};
      for (std::size_t i = 0; i < in_.size(); ++i)
        in_[i].gather(frame, items, plane(static_cast<int>(i)), signals.width);
      if (op_ == Op::Fft) {
        plan_.transform(signals);
      } else if (tables_) {
        op_ == Op::Rfft ? tables_->from_real(signals) : tables_->to_real(signals);
      } else {
        op_ == Op::Rfft ? from_real(signals) : to_real(signals);
      }
      for (std::size_t i = 0; i < out_.size(); ++i)
        out_[i].scatter(i == 0 ? signals.values.real : signals.values.imaginary, signals.width,
                        items, frame);
    });
  }

 private:
  std::int64_t complex_length() const { return in_pairs_ ? length_ / 2 : length_; }

  bool takes_tables() const {
    return op_ != Op::Fft && FourierTables::cycles(*product_kernels(dtype_), length_) <
                                 FourierPlan::cycles(*kernels_, complex_length());
  }

  std::int64_t widest() const {
    const std::int64_t lanes =
        kernels_->lanes * (tables_ ? product_kernels(dtype_)->panel_vectors : 1);
    if (4 * rows_ * lanes * size_ > kMostSignalBytes) return 1;
    return std::max<std::int64_t>(kSignalBlock / (rows_ * lanes), 1) * lanes;
  }

  std::byte* row(const Signals& signals, std::byte* plane, std::int64_t number) const {
    return plane + number * signals.width * size_;
  }
  void clear(const Signals& signals, std::byte* plane, std::int64_t first, std::int64_t end) const {
    std::memset(row(signals, plane, first), 0, (end - first) * signals.width * size_);
  }
  void untangle(Signals& signals, std::int64_t count) const {
    kernels_->untangle({count, signals.width, untangling_.data(), signals.values, signals.spare},
                       length_ / 2);
    signals.advance();
  }

  // A real signal of even length is transformed as a complex one of half the length. It starts in
  // the real plane, and may run on into the imaginary one.
  void from_real(Signals& signals) const {
    const std::int64_t half = length_ / 2, width = signals.width;
    if (!in_pairs_) {
      clear(signals, signals.values.imaginary, 0, length_);
      plan_.transform(signals);
      return clear(signals, signals.values.imaginary, 0, 1);
    }
    move_({half, width, signals.spare.real, width, {{signals.values.real, 2 * width}}});
    move_({half,
           width,
           signals.spare.imaginary,
           width,
           {{row(signals, signals.values.real, 1), 2 * width}}});
    signals.advance();
    plan_.transform(signals);
    for (std::byte* plane : {signals.values.real, signals.values.imaginary})
      std::memcpy(row(signals, plane, half), plane, width * size_);
    untangle(signals, half + 1);
    for (const std::int64_t end : {std::int64_t{0}, half})
      clear(signals, signals.values.imaginary, end, end + 1);
  }

  void to_real(Signals& signals) const {
    const std::int64_t half = length_ / 2, width = signals.width;
    clear(signals, signals.values.imaginary, 0, 1);
    if (!in_pairs_) {
      for (std::byte* plane : {signals.values.real, signals.values.imaginary})
        clear(signals, plane, half + 1, length_);
      return plan_.transform_back(signals);
    }
    clear(signals, signals.values.imaginary, half, half + 1);
    // In a complex transform the frequencies between the first and the last also stand for their
    // mirror images, and so count twice. These two are doubled to match.
    for (const std::int64_t end : {std::int64_t{0}, half}) {
      std::byte* const at = row(signals, signals.values.real, end);
      add_({.columns = width, .out = at, .in = {{at}, {at}}});
    }
    untangle(signals, half);
    plan_.transform_back(signals);
    move_({half, width, signals.spare.real, 2 * width, {{signals.values.real, width}}});
    move_({half,
           width,
           row(signals, signals.spare.real, 1),
           2 * width,
           {{signals.values.imaginary, width}}});
    signals.advance();
  }

  Op op_;
  DType dtype_;
  std::int64_t size_, length_;
  bool in_pairs_;
  const FourierKernels* kernels_;
  // If the tables are used, `plan_` is a dummy of length 1.
  std::optional<FourierTables> tables_;
  FourierPlan plan_;
  std::int64_t rows_;
  graph::TileLoop move_;
  graph::TileLoop add_ = elementwise_loop(Op::Add, dtype_);
  Blocks blocks_;
  // With room for a vector beyond the last row, and so that planes do not share cache sets.
  std::int64_t plane_bytes_;
  std::vector<SideBySide> in_, out_;
  Factors untangling_;
};

}  // namespace

Place emit_fourier(Builder& builder, const graph::Node& node, const std::vector<Place>& inputs,
                   const Sink* sink) {
  Place out = dense_destination(builder, node.spec, sink);
  if (element_count(out.shape()) == 0) return out;
  const int axis = static_cast<int>(out.shape().size()) - 2;
  Places parts;
  for (std::int64_t i = 0; i < out.shape()[axis]; ++i)
    parts.push_back(out.with(out.layout.along(axis, i, 1)));
  auto step = std::make_unique<FourierStep>(builder, node.op, inputs, parts);
  const std::string note = threads_note(step->parts());
  builder.count_elements(static_cast<std::int64_t>(graph::cost_of(node).elements));
  builder.emit(std::move(step),
               graph::message(graph::primitive(node.op).name, " ", to_string(inputs[0]),
                              inputs.size() == 2 ? " " + to_string(inputs[1]) : "", " -> ",
                              to_string(out), note));
  return out;
}

}  // namespace steppe::cpu
