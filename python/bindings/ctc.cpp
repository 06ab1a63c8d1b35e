// The CTC loss and decoders of steppe.nn.
#include "steppe/ctc.h"

#include <nanobind/stl/string.h>

#include "choices.h"
#include "convert.h"
#include "module.h"

namespace steppe::python {
namespace {

std::pair<Tensor, Tensor> ctc_decode(const Tensor& logits, const Tensor& lengths,
                                     const std::string& strategy, std::int64_t beam_width,
                                     std::int64_t top_paths, bool merge_repeated,
                                     std::int64_t blank) {
  const bool greedy = choice_named<bool>("ctc_decode", "strategy", strategy,
                                         {{"greedy", true}, {"beam_search", false}});
  const nn::CtcDecoding found =
      greedy ? nn::ctc_greedy_decode(logits, lengths, merge_repeated, blank)
             : nn::ctc_beam_search(logits, lengths, beam_width, top_paths, blank);
  return {found.labels, found.scores};
}

}  // namespace

void bind_ctc(nb::module_& m) {
  m.def("ctc_loss", &nn::ctc_loss, "target"_a, "output"_a, "target_length"_a, "output_length"_a,
        "mask_index"_a = 0);
  m.def("ctc_decode", &ctc_decode, "inputs"_a, "sequence_lengths"_a, "strategy"_a = "greedy",
        "beam_width"_a = 100, "top_paths"_a = 1, "merge_repeated"_a = true, "mask_index"_a = 0);
}

}  // namespace steppe::python
