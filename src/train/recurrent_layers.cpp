// LSTM and GRU: a cell each, under the same scan that Keras's layers run on.
#include "graph/message.h"
#include "graph/traverse.h"
#include "steppe/creation.h"
#include "steppe/layers.h"
#include "steppe/linalg.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/nn.h"
#include "steppe/recurrent.h"
#include "train/layer_parts.h"

namespace steppe::layers {
namespace {

using nn::sigmoid;

// These take the input's and the previous output's products, and give the next states.
Tensors lstm_step(const Tensor& from_input, const Tensor& from_output, const Tensor& bias,
                  const Tensors& states) {
  const Tensors gates = split(from_input + from_output + bias, 4, 1);
  const Tensor memory = sigmoid(gates[1]) * states[1] + sigmoid(gates[0]) * tanh(gates[2]);
  return {sigmoid(gates[3]) * tanh(memory), memory};
}

Tensors gru_step(const Tensor& from_input, const Tensor& from_output, const Tensor& bias,
                 const Tensors& states) {
  const Tensors biases = unstack(bias);
  const Tensors now = split(from_input + biases[0], 3, 1);
  const Tensors before = split(from_output + biases[1], 3, 1);
  const Tensor keep = sigmoid(now[0] + before[0]);
  const Tensor candidate = tanh(now[2] + sigmoid(now[1] + before[1]) * before[2]);
  return {keep * states[0] + (1 - keep) * candidate};
}

// The forget gate starts open.
Variable add_lstm_bias(VariableStore& store, const std::string& name, std::int64_t units) {
  const Tensor closed = zeros({units}, store.dtype());
  return store.add(name, concatenate({closed, ones_like(closed), closed, closed}));
}

std::int64_t gate_width(const std::string& layer, std::int64_t units, int gates) {
  if (units >= 1 && units <= std::int64_t{1} << 31) return gates * units;
  throw ValueError(graph::message(layer, ": the units must number from 1 to 2^31, not ", units));
}

Variable add_input_kernel(VariableStore& store, const std::string& name, std::int64_t inputs,
                          std::int64_t width) {
  return train::add_glorot(store, name, {inputs, width}, static_cast<double>(inputs),
                           static_cast<double>(width));
}

}  // namespace

Recurrent::Recurrent(Cell cell, VariableStore store, const std::string& name, std::int64_t inputs,
                     std::int64_t units, const RecurrentOptions& options)
    : cell_(cell),
      name_(name),
      options_(options),
      kernel_(add_input_kernel(store, name + "/kernel", inputs,
                               gate_width(name, units, cell == Cell::Lstm ? 4 : 3))),
      recurrent_kernel_(
          train::add_orthogonal(store, name + "/recurrent_kernel", units, kernel_.shape()[1])),
      bias_(cell == Cell::Lstm
                ? add_lstm_bias(store, name + "/bias", units)
                : train::add_filled(store, name + "/bias", {2, kernel_.shape()[1]}, 0)),
      dropout_(store, name + "/dropout", options.dropout),
      recurrent_dropout_(store, name + "/recurrent_dropout", options.recurrent_dropout) {}

Tensor Recurrent::operator()(const Tensor& x, const RecurrentCall& call) const {
  return with_states(x, call)[0];
}

Tensors Recurrent::with_states(const Tensor& x, const RecurrentCall& call) const {
  const NameScope scope(name_);
  const Tensor sequence = train::checked_input(name_, x, kernel_, kernel_.shape()[0], 3);
  const std::int64_t rows = x.shape()[0];
  const TensorSpec state{kernel_.dtype(), {rows, recurrent_kernel_.shape()[0]}};
  const std::vector<TensorSpec> wanted(cell_ == Cell::Lstm ? 2 : 1, state);
  Tensors start = call.initial_states;
  if (start.empty()) start.resize(wanted.size(), zeros(state.shape, state.dtype));
  if (graph::specs_of(start) != wanted) {
    throw ShapeError(
        graph::message(name_, ": takes ", wanted.size(), " initial state(s) of ", state));
  }

  const auto mask_of = [&](const Dropout& dropout, const Shape& shape) {
    return call.training && dropout.rate() > 0 ? dropout(ones(shape, state.dtype), true) : Tensor();
  };
  const auto masked = [](const Tensor& value, const Tensor& mask) {
    return mask ? value * mask : value;
  };
  const Tensor input_mask = mask_of(dropout_, {rows, x.shape()[2]});
  const Tensor output_mask = mask_of(recurrent_dropout_, state.shape);
  const auto step = [&](const Tensors& input, const Tensors& states) {
    const Tensors next = (cell_ == Cell::Lstm ? lstm_step : gru_step)(
        matmul(masked(input[0], input_mask), kernel_),
        matmul(masked(states[0], output_mask), recurrent_kernel_), bias_, states);
    return RnnStepResult{{next[0]}, next};
  };
  const RnnResult result = rnn(step, {sequence}, start,
                               {.mask = call.mask,
                                .go_backwards = options_.go_backwards,
                                .return_all_outputs = options_.return_sequences});
  return graph::joined(options_.return_sequences ? result.outputs : result.last_outputs,
                       result.states);
}

}  // namespace steppe::layers
