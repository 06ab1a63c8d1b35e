// Connectionist temporal classification: labelling sequences without knowing their alignment.
//
// `logits` is (batch, frames, classes), and a row's frames past its length are ignored. One class
// is the `blank`, which counts from the end if negative. Floats come back in at least 32 bits.
#pragma once

#include <cstdint>

#include "steppe/tensor.h"

namespace steppe::nn {

// Each row's negative log-likelihood. `labels` is (batch, longest), and may hold anything past a
// row's length. Labels that cannot fit their frames cost about 1e5, with finite gradients.
Tensor ctc_loss(const Tensor& labels, const Tensor& logits, const Tensor& label_lengths,
                const Tensor& logit_lengths, std::int64_t blank = 0);

struct CtcDecoding {
  // int32 (paths, batch, frames), filled up with -1.
  Tensor labels;
  // (batch, paths).
  Tensor scores;
};

// One path, of each frame's best class. Its score is minus the sum of those logits.
CtcDecoding ctc_greedy_decode(const Tensor& logits, const Tensor& lengths,
                              bool merge_repeated = true, std::int64_t blank = 0);
// The likeliest labellings, best first, among the `beam_width` that are kept after each frame.
// A score is a log-likelihood, or -inf where there are fewer labellings than `top_paths`.
CtcDecoding ctc_beam_search(const Tensor& logits, const Tensor& lengths,
                            std::int64_t beam_width = 100, std::int64_t top_paths = 1,
                            std::int64_t blank = 0);

}  // namespace steppe::nn
