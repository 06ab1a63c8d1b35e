#include "steppe/recurrent.h"

#include <algorithm>

#include "graph/node.h"
#include "ops/common.h"
#include "steppe/control.h"
#include "steppe/creation.h"
#include "steppe/indexing.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/reduction.h"

namespace steppe {

using namespace ops;

namespace {

// What a traced value is a copy of, if it is one.
Tensor original_of(Tensor x) {
  while (x.is_symbolic() && x->op == Op::Reshape && x.shape() == x->inputs[0].shape())
    x = x->inputs[0];
  return x;
}

// Abandons a scan's first recording, which showed that these outputs need carries of their own.
struct MissingCarries {
  std::vector<TensorSpec> specs;
};

// `value` in the rows that are `active`, and `otherwise` in the rest.
Tensor in_active_rows(const Tensor& active, const Tensor& value, const Tensor& otherwise) {
  const OpName name("rnn");
  return where(along_axis(active, 0, std::max(value.rank(), 1)), value, otherwise);
}

class Recurrence {
 public:
  Recurrence(const RnnStep& step, const Tensors& inputs, const Tensors& states,
             const RnnOptions& options)
      : step_(step), options_(options), input_count_(std::ssize(inputs)), states_(states) {
    const OpName name("rnn");
    if (inputs.empty()) fail<ValueError>("needs at least one input");
    for (const Tensor& input : inputs) add_sequence("an input", input, inputs[0]);
    if (!options.mask) return;
    add_sequence("the mask", options.mask, inputs[0]);
    sequences_.back() = any(sequences_.back(), axis_range(2, options.mask.rank()));
  }

  RnnResult run() {
    try {
      return collect(run_scan(states_));
    } catch (const MissingCarries& missing) {
      Tensors carry = states_;
      for (const TensorSpec& spec : missing.specs) carry.push_back(zeros(spec.shape, spec.dtype));
      return collect(run_scan(carry));
    }
  }

 private:
  void add_sequence(const char* role, const Tensor& x, const Tensor& first) {
    if (x.rank() < 2 || x.shape()[1] == 0) {
      fail<ShapeError>(role, " has shape ", x.shape(), ", not (batch, time, ...) with time > 0");
    }
    if (x.shape()[1] != first.shape()[1]) {
      fail<ShapeError>(role, " of shape ", x.shape(), " and an input of shape ", first.shape(),
                       " differ in their number of steps");
    }
    sequences_.push_back(swapaxes(x, 0, 1));
  }

  // The step is the user's code, so no OpName is open while it runs.
  ScanResult run_scan(const Tensors& carry) {
    return scan([this](const Tensors& now, const Tensors& x) { return body(now, x); }, carry,
                sequences_, {.reverse = options_.go_backwards});
  }

  ScanResult body(const Tensors& carry, const Tensors& x) {
    const Tensors states(carry.begin(), carry.begin() + std::ssize(states_));
    const RnnStepResult next = step_({x.begin(), x.begin() + input_count_}, states);
    const OpName name("rnn");
    check_states(next.states);
    const Tensor active = options_.mask ? x.back() : Tensor();

    ScanResult result{next.states, {}};
    for (std::size_t i = 0; active && i < states.size(); ++i) {
      result.carry[i] = in_active_rows(active, next.states[i], states[i]);
    }
    MissingCarries missing;
    carry_of_output_.clear();
    for (const Tensor& output : next.outputs) {
      const auto same = [&](const Tensor& state) {
        return original_of(state).is(original_of(output));
      };
      std::optional<std::size_t> slot =
          std::find_if(next.states.begin(), next.states.end(), same) - next.states.begin();
      const bool is_state = *slot < states.size();
      const bool repeats = active && !options_.zero_output_for_mask;
      const bool like_first_state = !states.empty() && states[0].spec() == output.spec();
      Tensor shown = output;
      if (is_state) {
        if (repeats) shown = result.carry[*slot];
      } else if (options_.return_all_outputs && (!repeats || like_first_state)) {
        slot.reset();
        if (repeats) shown = in_active_rows(active, output, states[0]);
      } else if (result.carry.size() < carry.size()) {
        slot = result.carry.size();
        if (repeats) shown = in_active_rows(active, output, carry[like_first_state ? 0 : *slot]);
        result.carry.push_back(shown);
      } else {
        missing.specs.push_back(output.spec());
      }
      carry_of_output_.push_back(slot);
      if (options_.return_all_outputs) result.ys.push_back(zeroed_if_asked(active, shown));
    }
    if (!missing.specs.empty()) throw std::move(missing);
    return result;
  }

  void check_states(const Tensors& next) const {
    if (next.size() != states_.size()) {
      fail<ValueError>("the step took ", states_.size(), " states, but gave ", next.size());
    }
    for (std::size_t i = 0; i < next.size(); ++i) {
      if (next[i].spec() == states_[i].spec()) continue;
      const std::string text = message(
          {"the step turned state ", i, " from ", states_[i].spec(), " into ", next[i].spec()});
      if (next[i].shape() == states_[i].shape()) throw DTypeError(text);
      throw ShapeError(text);
    }
  }

  Tensor zeroed_if_asked(const Tensor& active, const Tensor& output) const {
    if (!active || !options_.zero_output_for_mask) return output;
    return in_active_rows(active, output, zeros_like(output));
  }

  RnnResult collect(const ScanResult& scanned) const {
    const OpName name("rnn");
    const std::int64_t last = options_.go_backwards ? 0 : -1;
    const Tensor active = options_.mask ? getitem(sequences_.back(), {last}) : Tensor();
    RnnResult result;
    result.states.assign(scanned.carry.begin(), scanned.carry.begin() + std::ssize(states_));
    for (std::size_t i = 0; i < carry_of_output_.size(); ++i) {
      const std::optional<std::size_t> slot = carry_of_output_[i];
      result.last_outputs.push_back(slot ? zeroed_if_asked(active, scanned.carry[*slot])
                                         : getitem(scanned.ys[i], {last}));
      if (options_.return_all_outputs) {
        const Tensor sequence = swapaxes(scanned.ys[i], 0, 1);
        result.outputs.push_back(options_.go_backwards ? flip(sequence, 1) : sequence);
      } else {
        result.outputs.push_back(expand_dims(result.last_outputs[i], {1}));
      }
    }
    return result;
  }

  const RnnStep& step_;
  const RnnOptions& options_;
  std::ptrdiff_t input_count_;
  Tensors states_;
  // The inputs and then the mask, time first.
  Tensors sequences_;
  // Where in the final carry each output's last value is, if it is there.
  std::vector<std::optional<std::size_t>> carry_of_output_;
};

}  // namespace

RnnResult rnn(const RnnStep& step, const Tensors& inputs, const Tensors& states,
              const RnnOptions& options) {
  return Recurrence(step, inputs, states, options).run();
}

}  // namespace steppe
