// The loss and the beam search are scans over the frames, in logarithms.
#include "steppe/ctc.h"

#include "ops/common.h"
#include "steppe/control.h"
#include "steppe/creation.h"
#include "steppe/indexing.h"
#include "steppe/linalg.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/nn.h"
#include "steppe/reduction.h"
#include "steppe/tape.h"

namespace steppe::nn {

using namespace ops;

namespace {

// Stands for log(0) in the loss, whose gradient must stay finite.
constexpr double kImpossible = -1e5;

// (batch, longest): whether each position is within its row's length.
Tensor within_lengths(const char* role, const Tensor& lengths, const Shape& rows) {
  if (lengths.shape() != Shape{rows[0]}) {
    fail<ShapeError>("the ", role, " have shape ", lengths.shape(), ", not ", Shape{rows[0]});
  }
  if (!is_integer(lengths.dtype())) {
    fail<DTypeError>("the ", role, " must be integers, not ", lengths.dtype());
  }
  return less(prim::iota(DType::Int32, rows[1]), expand_dims(lengths, {1}));
}

struct Frames {
  Frames(const Tensor& given, const Tensor& lengths, std::int64_t blank_class) {
    if (given.rank() != 3 || given.shape()[1] == 0 || given.shape()[2] == 0) {
      fail<ShapeError>("the logits have shape ", given.shape(),
                       ", not (batch, frames, classes) with at least one frame and class");
    }
    batch = given.shape()[0];
    count = given.shape()[1];
    classes = given.shape()[2];
    if (blank_class < -classes || blank_class >= classes) {
      fail<ValueError>("the blank, ", blank_class, ", is not one of the ", classes, " classes");
    }
    blank = blank_class < 0 ? blank_class + classes : blank_class;
    active = within_lengths("lengths of the logits", lengths, given.shape());
    logits = where(expand_dims(active, {2}), widened(given), 0);
  }

  // Past its length a row is certain to be blank, which changes no labelling's likelihood.
  Tensor log_probabilities() const {
    const Tensor certain = log(one_hot(Tensor::scalar(blank), classes, -1, logits.dtype()));
    return where(expand_dims(active, {2}), log_softmax(logits), certain);
  }

  std::int64_t batch, count, classes, blank;
  Tensor logits;
  Tensor active;
};

// Each row moved `by` places to the right.
Tensor shifted_right(const Tensor& rows, std::int64_t by, const Operand& fill) {
  const Tensor longer = pad(rows, {{0, 0}, {by, 0}}, PadMode::Constant, fill);
  return prim::slice_axis(longer, 1, 0, rows.shape()[1]);
}

// 0, and then `rest`.
Tensor starting_scores(const Shape& shape, double rest, DType dtype) {
  return where(equal(prim::iota(DType::Int32, shape[1]), 0), zeros(shape, dtype), rest);
}

Tensor pick(const Tensor& rows, const Tensor& positions) {
  return prim::gather(rows, positions, indexing(1, false));
}

// The labellings that a beam search holds: (batch, beams, ...). An unused beam scores -inf.
struct Beams {
  explicit Beams(const Tensors& carry)
      : labels(carry[0]), length(carry[1]), last(carry[2]), closed(carry[3]), open(carry[4]) {}

  Tensor scores() const { return logaddexp(closed, open); }
  // (batch, beams, frames): true at the place `offset` past each labelling's end.
  Tensor at_end(std::int64_t offset) const {
    return equal(prim::iota(DType::Int32, labels.shape()[2]), expand_dims(length + offset, {2}));
  }
  // At (b, i, j): whether beam i is in use, and is beam j with one more label.
  Tensor parents() const {
    const Tensor stems = where(at_end(-1), -1, labels);
    const Tensor counts = greater(length, 0) & greater(scores(), -kInfinity);
    return all(equal(expand_dims(stems, {2}), expand_dims(labels, {1})), 3) &
           expand_dims(counts, {2});
  }

  Tensor labels;
  Tensor length;
  // The last label, or the blank if there is none.
  Tensor last;
  // The log-likelihoods of the alignments that end in a blank, and of those that end in `last`.
  Tensor closed;
  Tensor open;
};

// The beams after one more frame, best first. Candidate (j, c) is beam j with the label c added,
// or for the blank beam j as it is.
Tensors advance_beams(const Beams& beams, const Tensor& frame, std::int64_t blank) {
  const std::int64_t width = beams.last.shape()[1];
  const std::int64_t classes = frame.shape()[1];
  const Tensor scores = beams.scores();
  const Tensor repeats = one_hot(beams.last, classes, -1, DType::Bool);
  // A label can follow itself only across a blank.
  const Tensor longer = where(repeats, expand_dims(beams.closed, {2}), expand_dims(scores, {2})) +
                        expand_dims(frame, {1});
  const Shape flat = {frame.shape()[0], width * classes};

  // A longer labelling that is a beam already adds to that beam, and is no candidate of its own.
  const Tensor parents = beams.parents();
  const Tensor origin = astype(argmax(parents, 2), DType::Int32) * classes + beams.last;
  const Tensor has_parent = any(parents, 2);
  const Tensor inherited = where(has_parent, pick(reshape(longer, flat), origin), -kInfinity);
  const Tensor held =
      prim::scatter(Op::Max, zeros(flat, DType::Bool), origin, has_parent, indexing(1, false));

  const Tensor closed = scores + prim::slice_axis(frame, 1, blank, 1);
  const Tensor open = logaddexp(beams.open + pick(frame, beams.last), inherited);
  const Tensor candidates = where(equal(prim::iota(DType::Int32, classes), blank),
                                  expand_dims(logaddexp(closed, open), {2}), longer);
  const auto [best, positions] = top_k(where(held, -kInfinity, reshape(candidates, flat)), width);

  const Tensor source = floor_divide(positions, classes);
  const Tensor label = astype(positions % classes, DType::Int32);
  const Tensor grows = not_equal(label, blank);
  const Beams kept({pick(beams.labels, source), pick(beams.length, source),
                    pick(beams.last, source), pick(closed, source), pick(open, source)});
  return {where(kept.at_end(0) & expand_dims(grows, {2}), expand_dims(label, {2}), kept.labels),
          where(grows, kept.length + 1, kept.length), where(grows, label, kept.last),
          where(grows, -kInfinity, kept.closed), where(grows, best, kept.open)};
}

}  // namespace

Tensor ctc_loss(const Tensor& labels, const Tensor& logits, const Tensor& label_lengths,
                const Tensor& logit_lengths, std::int64_t blank) {
  const OpName name("ctc_loss");
  const Frames frames(logits, logit_lengths, blank);
  if (labels.rank() != 2 || labels.shape()[0] != frames.batch) {
    fail<ShapeError>("logits of shape ", logits.shape(), " need labels of shape (", frames.batch,
                     ", longest), not ", labels.shape());
  }
  // An alignment walks through the labels, with a blank before, between and after them.
  const Tensor real = within_lengths("lengths of the labels", label_lengths, labels.shape());
  const Shape shape = {frames.batch, 2 * labels.shape()[1] + 1};
  const auto spaced = [&](const Tensor& x) { return prim::pad(x, {0, 1}, {1, 2}, shape); };
  const Tensor states = where(spaced(real), spaced(as_indices(labels)), frames.blank);
  // It may skip a blank, except between two equal labels.
  const Tensor skips = spaced(real) & not_equal(states, shifted_right(states, 2, -1));

  const Tensor per_frame = broadcast_to(states, joined({frames.count}, shape));
  const Tensor emissions = maximum(
      prim::gather(swapaxes(frames.log_probabilities(), 0, 1), per_frame, indexing(2, false)),
      kImpossible);
  const auto step = [&](const Tensors& carry, const Tensors& x) {
    const Tensor& stay = carry[0];
    const Tensor advance = shifted_right(stay, 1, -kInfinity);
    const Tensor skip = where(skips, shifted_right(stay, 2, -kInfinity), -kInfinity);
    const Tensor peak = stop_gradient(maximum(stay, maximum(advance, skip)));
    const Tensor mass = exp(stay - peak) + exp(advance - peak) + exp(skip - peak);
    return ScanResult{{peak + log(mass) + x[0]}, {}};
  };
  const Tensor reached =
      scan(step, {starting_scores(shape, kImpossible, emissions.dtype())}, {emissions}).carry[0];
  // It ends on the last label, or on the blank after it.
  const Tensor ends = logaddexp(reached, shifted_right(reached, 1, -kInfinity));
  return -pick(ends, 2 * sum(real, 1));
}

CtcDecoding ctc_greedy_decode(const Tensor& logits, const Tensor& lengths, bool merge_repeated,
                              std::int64_t blank) {
  const OpName name("ctc_decode");
  const Frames frames(logits, lengths, blank);
  const Tensor best = astype(argmax(frames.logits, 2), DType::Int32);
  Tensor kept = frames.active & not_equal(best, frames.blank);
  if (merge_repeated) kept = kept & not_equal(best, shifted_right(best, 1, -1));
  const Tensor labels = pick(where(kept, best, -1), argsort(astype(~kept, DType::Int32), 1));
  return {expand_dims(labels, {0}), -sum(max(frames.logits, 2), 1, true)};
}

CtcDecoding ctc_beam_search(const Tensor& logits, const Tensor& lengths, std::int64_t beam_width,
                            std::int64_t top_paths, std::int64_t blank) {
  const OpName name("ctc_decode");
  const Frames frames(logits, lengths, blank);
  if (top_paths < 1 || top_paths > beam_width) {
    fail<ValueError>("top_paths is ", top_paths, ", but must be from 1 to the beam_width, ",
                     beam_width);
  }
  const Shape shape = {frames.batch, beam_width};
  const DType dtype = frames.logits.dtype();
  const Tensors start = {full(joined(shape, {frames.count}), -1, DType::Int32),
                         zeros(shape, DType::Int32), full(shape, frames.blank, DType::Int32),
                         starting_scores(shape, -kInfinity, dtype), full(shape, -kInfinity, dtype)};
  const auto step = [&](const Tensors& carry, const Tensors& x) {
    return ScanResult{advance_beams(Beams(carry), x[0], frames.blank), {}};
  };
  const Beams beams(scan(step, start, {swapaxes(frames.log_probabilities(), 0, 1)}).carry);
  const Tensor scores = prim::slice_axis(beams.scores(), 1, 0, top_paths);
  const Tensor labels = where(expand_dims(equal(scores, -kInfinity), {2}), -1,
                              prim::slice_axis(beams.labels, 1, 0, top_paths));
  return {swapaxes(labels, 0, 1), scores};
}

}  // namespace steppe::nn
