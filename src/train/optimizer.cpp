// What all optimizers do around their rule: clipping, weight decay, the schedule and the slots.
#include <cmath>

#include "graph/message.h"
#include "steppe/creation.h"
#include "steppe/math.h"
#include "steppe/optimizers.h"
#include "steppe/reduction.h"
#include "steppe/tape.h"
#include "train/layer_parts.h"

namespace steppe::optimizers {
namespace {

using graph::message;

double checked_rate(const std::string& owner, const char* name, double value) {
  return value == 0 ? 0 : train::checked_positive(owner, name, value);
}

void check_clipping(const std::string& owner, const Clipping& clipping) {
  int count = 0;
  for (const std::optional<double>& limit : {clipping.value, clipping.norm, clipping.global_norm}) {
    if (!limit) continue;
    train::checked_positive(owner, "the limit for clipping", *limit);
    if (++count > 1) throw ValueError(owner + ": set only one kind of clipping");
  }
}

// In at least float32, whose range a sum of squares needs.
Tensor squared_norm(const Tensor& x) {
  return sum(square(astype(x, promote_types(x.dtype(), DType::Float32))));
}

Tensor within_norm(const Tensor& x, const Tensor& squared, double limit) {
  return x * astype(limit / maximum(sqrt(squared), limit), x.dtype());
}

Tensors clipped(Tensors gradients, const Clipping& clipping) {
  Tensor total;
  for (const Tensor& gradient : gradients) {
    if (!gradient || !clipping.global_norm) continue;
    total = total ? total + squared_norm(gradient) : squared_norm(gradient);
  }
  for (Tensor& gradient : gradients) {
    if (!gradient) continue;
    if (clipping.value) gradient = clip(gradient, -*clipping.value, *clipping.value);
    if (clipping.norm) gradient = within_norm(gradient, squared_norm(gradient), *clipping.norm);
    if (clipping.global_norm) gradient = within_norm(gradient, total, *clipping.global_norm);
  }
  return gradients;
}

}  // namespace

struct Optimizer::Parts {
  std::string name;
  Settings settings;
  std::function<void(const Update&)> rule;
  VariableStore state;
  Variable steps;
  Variable learning_rate;
  std::vector<Variable> variables;
  std::vector<std::vector<Variable>> slots;
};

Optimizer::Optimizer(const VariableStore& model, const std::string& name, const Settings& settings,
                     const std::vector<std::string>& slot_names,
                     std::function<void(const Update&)> rule) {
  check_clipping(name, settings.clip);
  checked_rate(name, "the weight decay", settings.weight_decay);
  const double rate = checked_rate(name, "the learning rate", settings.learning_rate);
  VariableStore state(0, model.dtype());
  // Named after a variable, so that the optimizers of two stores can be saved together.
  const std::string prefix =
      model.all().empty() ? name : message(model.all().front().name, "/", name);
  Parts parts{name,
              settings,
              std::move(rule),
              state,
              state.add(prefix + "/steps", Tensor::scalar(0, DType::Int64), false),
              state.add(prefix + "/learning_rate", Tensor::scalar(rate), false)};
  for (const NamedVariable& entry : model.all()) {
    const Variable& variable = entry.variable;
    if (!variable.trainable() || !is_float(variable.dtype())) continue;
    parts.variables.push_back(variable);
    parts.slots.emplace_back();
    for (const std::string& slot : slot_names) {
      parts.slots.back().push_back(state.add(message(entry.name, "/", name, "/", slot),
                                             zeros(variable.shape(), variable.dtype()), false));
    }
  }
  if (parts.variables.empty()) {
    throw ValueError(name + ": the store has no trainable variable. Make the layers first.");
  }
  parts_ = std::make_shared<const Parts>(std::move(parts));
}

const std::vector<Variable>& Optimizer::variables() const { return parts_->variables; }

void Optimizer::apply(const Tensors& gradients) const {
  const Parts& parts = *parts_;
  const NameScope scope(parts.name);
  if (gradients.size() != parts.variables.size()) {
    throw ValueError(message(parts.name, ": got ", gradients.size(), " gradients for ",
                             parts.variables.size(), " variables"));
  }
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i] || gradients[i].shape() == parts.variables[i].shape()) continue;
    throw ShapeError(message(parts.name, ": gradient ", i, " has shape ", gradients[i].shape(),
                             ", not ", parts.variables[i].shape()));
  }
  const Settings& settings = parts.settings;
  Tensor rate = parts.learning_rate;
  if (settings.schedule) rate = rate * settings.schedule(parts.steps);
  if (rate.rank() != 0) throw ShapeError(message(parts.name, ": the schedule must give a scalar"));
  const Tensor step = parts.steps + 1;
  const Tensors limited = clipped(gradients, settings.clip);
  atomically([&] {
    for (std::size_t i = 0; i < limited.size(); ++i) {
      if (!limited[i]) continue;
      const Variable& variable = parts.variables[i];
      const DType dtype = variable.dtype();
      if (settings.weight_decay > 0)
        variable.assign_sub(variable * astype(rate * settings.weight_decay, dtype));
      parts.rule({variable, parts.slots[i], astype(limited[i], dtype), astype(rate, dtype),
                  astype(step, dtype)});
    }
    parts.steps.assign(step);
  });
}

Tensor Optimizer::minimize(const std::function<Tensor()>& loss) const {
  GradientTape tape;
  tape.start();
  Tensor value = loss();
  tape.stop();
  apply(tape.gradient({value}, {variables().begin(), variables().end()}));
  return value;
}

double Optimizer::learning_rate() const { return parts_->learning_rate.value().item<double>(); }

void Optimizer::set_learning_rate(double rate) const {
  parts_->learning_rate.assign(
      Tensor::scalar(checked_rate(parts_->name, "the learning rate", rate)));
}

std::int64_t Optimizer::steps() const { return parts_->steps.value().item<std::int64_t>(); }

VariableStore Optimizer::state() const { return parts_->state; }

}  // namespace steppe::optimizers
