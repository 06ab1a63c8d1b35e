// SGD, Adam and RMSprop.
#include "steppe/math.h"
#include "steppe/optimizers.h"
#include "train/layer_parts.h"

namespace steppe::optimizers {
namespace {

using train::checked_fraction;

Optimizer adam_named(const std::string& name, const VariableStore& model,
                     const AdamOptions& options, double usual_decay) {
  checked_fraction(name, "beta_1", options.beta_1);
  checked_fraction(name, "beta_2", options.beta_2);
  train::checked_positive(name, "epsilon", options.epsilon);
  std::vector<std::string> slots = {"momentum", "velocity"};
  if (options.amsgrad) slots.emplace_back("largest_velocity");
  const auto rule = [options](const Update& u) {
    const Variable& momentum = u.slots[0];
    const Variable& velocity = u.slots[1];
    // The velocity, or with amsgrad the largest so far.
    const Variable& scale = u.slots.back();
    momentum.assign_add((u.gradient - momentum) * (1 - options.beta_1));
    velocity.assign_add((square(u.gradient) - velocity) * (1 - options.beta_2));
    if (options.amsgrad) scale.assign(maximum(scale, velocity));
    const Tensor rate = u.learning_rate * sqrt(1 - power(options.beta_2, u.step)) /
                        (1 - power(options.beta_1, u.step));
    u.variable.assign_sub(momentum * rate / (sqrt(scale) + options.epsilon));
  };
  return {model,
          name,
          {options.learning_rate, options.weight_decay.value_or(usual_decay), options.clip,
           options.schedule},
          slots,
          rule};
}

}  // namespace

Optimizer sgd(const VariableStore& model, const SGDOptions& options) {
  std::vector<std::string> slots;
  if (checked_fraction("sgd", "momentum", options.momentum) > 0) slots.emplace_back("momentum");
  const auto rule = [options](const Update& u) {
    const Tensor descent = u.gradient * u.learning_rate;
    if (u.slots.empty()) return u.variable.assign_sub(descent);
    const Variable& momentum = u.slots[0];
    momentum.assign(momentum * options.momentum - descent);
    u.variable.assign_add(options.nesterov ? momentum * options.momentum - descent
                                           : momentum.value());
  };
  return {model,
          "sgd",
          {options.learning_rate, options.weight_decay, options.clip, options.schedule},
          slots,
          rule};
}

Optimizer adam(const VariableStore& model, const AdamOptions& options) {
  return adam_named("adam", model, options, 0);
}

Optimizer adamw(const VariableStore& model, const AdamOptions& options) {
  return adam_named("adamw", model, options, 0.004);
}

Optimizer rmsprop(const VariableStore& model, const RMSpropOptions& options) {
  checked_fraction("rmsprop", "rho", options.rho);
  train::checked_positive("rmsprop", "epsilon", options.epsilon);
  std::vector<std::string> slots = {"velocity"};
  if (options.centered) slots.emplace_back("average_gradient");
  if (checked_fraction("rmsprop", "momentum", options.momentum) > 0) slots.emplace_back("momentum");
  const auto rule = [options](const Update& u) {
    const auto moving_average = [&](const Variable& slot, const Tensor& now) {
      slot.assign(options.rho * slot + (1 - options.rho) * now);
      return slot.value();
    };
    Tensor spread = moving_average(u.slots[0], square(u.gradient));
    if (options.centered) spread = spread - square(moving_average(u.slots[1], u.gradient));
    Tensor descent = u.learning_rate * u.gradient / sqrt(spread + options.epsilon);
    if (options.momentum > 0) {
      descent = options.momentum * u.slots.back() + descent;
      u.slots.back().assign(descent);
    }
    u.variable.assign_sub(descent);
  };
  return {model,
          "rmsprop",
          {options.learning_rate, options.weight_decay, options.clip, options.schedule},
          slots,
          rule};
}

}  // namespace steppe::optimizers
