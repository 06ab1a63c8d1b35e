// Layers with Keras's formulas, defaults and initial distributions, and its layout and order of
// weights. Each adds its variables to a store as "name/kernel" and so on, and is a handle to them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "steppe/convolution.h"
#include "steppe/variable_store.h"

namespace steppe::layers {

// Such as nn::relu. Empty means none.
using Activation = std::function<Tensor(const Tensor&)>;

struct DenseOptions {
  Activation activation;
  bool use_bias = true;
};

// (..., inputs) gives (..., units).
class Dense {
 public:
  Dense(VariableStore store, const std::string& name, std::int64_t inputs, std::int64_t units,
        const DenseOptions& options = {});
  Tensor operator()(const Tensor& x) const;

 private:
  std::string name_;
  Activation activation_;
  Variable kernel_;
  std::optional<Variable> bias_;
};

// Integers of shape (...) give (..., width). One outside [0, count) raises IndexError.
class Embedding {
 public:
  Embedding(VariableStore store, const std::string& name, std::int64_t count, std::int64_t width);
  Tensor operator()(const Tensor& ids) const;

 private:
  std::string name_;
  Variable embeddings_;
};

struct ConvOptions {
  Shape strides{1};
  nn::Padding padding = nn::Padding::Valid;
  Shape dilation_rate{1};
  std::int64_t groups = 1;
  Activation activation;
  bool use_bias = true;
};

// (batch, spatial axes..., channels) gives (batch, spatial axes..., filters). `window` has a length
// for each of 1 to 3 spatial axes.
class Conv {
 public:
  Conv(VariableStore store, const std::string& name, std::int64_t channels, std::int64_t filters,
       const Shape& window, const ConvOptions& options = {});
  Tensor operator()(const Tensor& x) const;

 private:
  std::string name_;
  ConvOptions options_;
  Variable kernel_;
  std::optional<Variable> bias_;
};

// While training, it draws a new mask in every call. Its key is a variable, and so is saved.
class Dropout {
 public:
  Dropout(VariableStore store, const std::string& name, double rate);
  Tensor operator()(const Tensor& x, bool training) const;

  double rate() const { return rate_; }
  // The key of the next mask, for an op that drops values itself. The rate must not be 0.
  Tensor next_key() const;

 private:
  std::string name_;
  double rate_;
  std::optional<Variable> key_;
};

// Over the last axis.
class LayerNormalization {
 public:
  LayerNormalization(VariableStore store, const std::string& name, std::int64_t width,
                     double epsilon = 1e-3);
  Tensor operator()(const Tensor& x) const;

 private:
  std::string name_;
  double epsilon_;
  Variable gamma_, beta_;
};

// Over all axes but the last. Training updates the moving statistics, which other calls use.
class BatchNormalization {
 public:
  BatchNormalization(VariableStore store, const std::string& name, std::int64_t width,
                     double momentum = 0.99, double epsilon = 1e-3);
  Tensor operator()(const Tensor& x, bool training) const;

 private:
  std::string name_;
  double momentum_, epsilon_;
  Variable gamma_, beta_, moving_mean_, moving_variance_;
};

struct AttentionCall {
  // Empty, or true where a query may attend to a key, broadcast to (batch, queries, keys).
  Tensor mask;
  bool use_causal_mask = false;
  bool training = false;
};

// Queries (batch, queries, width) attend to values (batch, keys, width), which also give the keys.
class MultiHeadAttention {
 public:
  MultiHeadAttention(VariableStore store, const std::string& name, std::int64_t width,
                     std::int64_t heads, std::int64_t key_dim, double dropout = 0);
  Tensor operator()(const Tensor& query, const Tensor& value, const AttentionCall& call = {}) const;

 private:
  struct Projection {
    Variable kernel, bias;
  };
  static Projection project(VariableStore store, const std::string& name, const Shape& from,
                            const Shape& to);

  std::string name_;
  Projection query_, key_, value_, output_;
  Dropout dropout_;
};

struct RecurrentOptions {
  bool return_sequences = false;
  bool go_backwards = false;
  // Of the inputs and of the previous output. A sequence keeps one mask for all steps and gates.
  double dropout = 0;
  double recurrent_dropout = 0;
};

struct RecurrentCall {
  // Empty, or (batch, time) and false where a row skips a step.
  Tensor mask;
  // By default zeros.
  Tensors initial_states;
  bool training = false;
};

// What LSTM and GRU have in common. Their input is (batch, time, inputs).
class Recurrent {
 public:
  // (batch, units), or (batch, time, units) with return_sequences.
  Tensor operator()(const Tensor& x, const RecurrentCall& call = {}) const;
  // The same output, followed by the last states.
  Tensors with_states(const Tensor& x, const RecurrentCall& call = {}) const;

 protected:
  enum class Cell : std::uint8_t { Lstm, Gru };
  Recurrent(Cell cell, VariableStore store, const std::string& name, std::int64_t inputs,
            std::int64_t units, const RecurrentOptions& options);

 private:
  Cell cell_;
  std::string name_;
  RecurrentOptions options_;
  Variable kernel_, recurrent_kernel_, bias_;
  Dropout dropout_, recurrent_dropout_;
};

// Its states are the output and the cell's memory.
class LSTM : public Recurrent {
 public:
  LSTM(const VariableStore& store, const std::string& name, std::int64_t inputs, std::int64_t units,
       const RecurrentOptions& options = {})
      : Recurrent(Cell::Lstm, store, name, inputs, units, options) {}
};

// With Keras's default, reset_after.
class GRU : public Recurrent {
 public:
  GRU(const VariableStore& store, const std::string& name, std::int64_t inputs, std::int64_t units,
      const RecurrentOptions& options = {})
      : Recurrent(Cell::Gru, store, name, inputs, units, options) {}
};

}  // namespace steppe::layers
