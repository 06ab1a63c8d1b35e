// Optimizers with Keras's formulas and defaults.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "steppe/variable_store.h"

namespace steppe::optimizers {

// At most one may be set.
struct Clipping {
  // Of each element.
  std::optional<double> value;
  // Of each variable's gradient.
  std::optional<double> norm;
  // Of all gradients together.
  std::optional<double> global_norm;
};

// From the number of steps taken so far, an int64 scalar, to a factor on the learning rate.
using Schedule = std::function<Tensor(const Tensor& steps)>;

struct Settings {
  double learning_rate = 0.001;
  // Each step first shrinks a variable by this times the learning rate.
  double weight_decay = 0;
  Clipping clip;
  Schedule schedule;
};

// What an update rule is given for one variable. All the tensors have the variable's dtype.
struct Update {
  const Variable& variable;
  // One for each of the optimizer's slot names. They start as zeros.
  const std::vector<Variable>& slots;
  Tensor gradient;
  Tensor learning_rate;
  // 1 in the first step.
  Tensor step;
};

// Trains the variables of a store that are trainable when it is made. It is a handle.
class Optimizer {
 public:
  // `rule` assigns the variable and its slots.
  Optimizer(const VariableStore& model, const std::string& name, const Settings& settings,
            const std::vector<std::string>& slot_names, std::function<void(const Update&)> rule);

  const std::vector<Variable>& variables() const;
  // Takes one gradient for each of variables(). An empty Tensor leaves its variable alone.
  void apply(const Tensors& gradients) const;
  // Calls `loss` under a tape, takes a step down its gradient, and returns its value.
  Tensor minimize(const std::function<Tensor()>& loss) const;

  // The learning rate is held in a variable, so changing it needs no new trace.
  double learning_rate() const;
  void set_learning_rate(double rate) const;
  std::int64_t steps() const;
  // The slots, the step count and the learning rate, for save_variables.
  VariableStore state() const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

struct SGDOptions {
  double learning_rate = 0.01;
  double momentum = 0;
  bool nesterov = false;
  double weight_decay = 0;
  Clipping clip;
  Schedule schedule;
};

struct AdamOptions {
  double learning_rate = 0.001;
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double epsilon = 1e-7;
  bool amsgrad = false;
  // By default 0 for Adam, and 0.004 for AdamW. They differ in nothing else.
  std::optional<double> weight_decay;
  Clipping clip;
  Schedule schedule;
};

struct RMSpropOptions {
  double learning_rate = 0.001;
  double rho = 0.9;
  double momentum = 0;
  double epsilon = 1e-7;
  bool centered = false;
  double weight_decay = 0;
  Clipping clip;
  Schedule schedule;
};

Optimizer sgd(const VariableStore& model, const SGDOptions& options = {});
Optimizer adam(const VariableStore& model, const AdamOptions& options = {});
Optimizer adamw(const VariableStore& model, const AdamOptions& options = {});
Optimizer rmsprop(const VariableStore& model, const RMSpropOptions& options = {});

}  // namespace steppe::optimizers
