// Running a recurrent cell over batches of sequences.
#pragma once

#include <functional>

#include "steppe/tensor.h"

namespace steppe {

struct RnnStepResult {
  Tensors outputs;
  Tensors states;
};

using RnnStep = std::function<RnnStepResult(const Tensors& inputs, const Tensors& states)>;

struct RnnOptions {
  // Empty, or (batch, time, ...) with all zeros where a row skips a step. At a skipped step the row
  // keeps its states, and an output that is one of the states keeps its value too. Any other output
  // takes the value of the first state if they match in shape and dtype, and otherwise repeats its
  // previous value.
  Tensor mask;
  // Takes the steps from last to first. The outputs are in the order computed.
  bool go_backwards = false;
  // Skipped steps give zeros instead.
  bool zero_output_for_mask = false;
  // If false, no sequence is stored, and `outputs` holds the last step alone.
  bool return_all_outputs = true;
};

struct RnnResult {
  Tensors last_outputs;
  // (batch, time, ...).
  Tensors outputs;
  Tensors states;
};

// One scan over `inputs` of shape (batch, time, ...). `step` is called once on symbolic values, or
// twice if an output that is none of the states has to be carried from step to step.
RnnResult rnn(const RnnStep& step, const Tensors& inputs, const Tensors& states,
              const RnnOptions& options = {});

}  // namespace steppe
