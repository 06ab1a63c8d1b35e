// The steps of chains in lockstep, on flat lists. steppe.tfp adds the nesting.
#include "steppe/transitions.h"

#include <nanobind/stl/tuple.h>

#include "convert.h"
#include "module.h"

namespace steppe::python {
namespace {

namespace lockstep = mcmc::lockstep;

lockstep::LogDensity density_of(const Callback& fn) {
  return [fn](const Tensors& parts) { return to_tensor(fn(parts)); };
}

void bind_kernels(nb::module_& m) {
  m.def("state_at", [](const Callback& density, const Tensors& parts) {
    const lockstep::State state = lockstep::state_at(density_of(density), parts);
    return std::tuple(state.log_density, state.gradients);
  });
  m.def("random_walk", &lockstep::random_walk);
  m.def("leapfrog", [](const Callback& density, const Tensors& parts, const Tensor& log_density,
                       const Tensors& gradients, const Tensors& step_sizes, const Operand& steps,
                       const Tensor& key) {
    const auto [end, initial, final, correction] = lockstep::leapfrog(
        density_of(density), {parts, log_density, gradients}, step_sizes, steps, key);
    return std::tuple(end.parts, end.log_density, end.gradients, initial, final, correction);
  });
  m.def("metropolis_test", [](const Tensor& current, const Tensor& proposed,
                              const Tensor& correction, const Tensor& key) {
    const lockstep::Verdict verdict = lockstep::metropolis_test(current, proposed, correction, key);
    return std::tuple(verdict.log_ratio, verdict.is_accepted);
  });
  m.def("nuts", [](const Callback& density, const Tensors& parts, const Tensor& log_density,
                   const Tensors& gradients, const Tensors& step_sizes, int max_depth,
                   double max_error, int steps_per_leaf, const Tensor& key) {
    const lockstep::NutsStep step =
        lockstep::nuts(density_of(density), {parts, log_density, gradients}, step_sizes,
                       {max_depth, max_error, steps_per_leaf}, key);
    return std::tuple(step.state.parts, step.state.log_density, step.state.gradients,
                      Tensors{step.log_acceptance, step.steps, step.moved, step.reached_max_depth,
                              step.diverged, step.log_joint});
  });
}

void bind_adaptation(nb::module_& m) {
  m.def("add_to_moments",
        [](const Tensor& count, const Tensor& mean, const Tensor& squares, const Tensor& samples) {
          const lockstep::Moments next = lockstep::add_to_moments({count, mean, squares}, samples);
          return std::tuple(next.count, next.mean, next.squared_deviations);
        });
  m.def("adapt_simply", [](const Tensor& size, const Tensor& log_acceptance, const Tensor& step,
                           const Tensor& steps, const Tensor& target, const Tensor& rate) {
    return lockstep::adapt_simply(size, log_acceptance, {step, steps, target}, rate);
  });
  m.def("adapt_by_dual_averaging",
        [](const Tensor& size, const Tensor& log_average, const Tensor& error_sum,
           const Tensor& log_acceptance, const Tensor& step, const Tensor& steps,
           const Tensor& target, const Tensor& log_centre, const Tensor& shrinkage,
           const Tensor& delay, const Tensor& decay) {
          const lockstep::AveragedStep next = lockstep::adapt_by_dual_averaging(
              {size, log_average, error_sum}, log_acceptance, {step, steps, target},
              {log_centre, shrinkage, delay, decay});
          return std::tuple(next.step_size, next.log_average, next.error_sum);
        });
}

}  // namespace

void bind_transitions(nb::module_& m) {
  bind_kernels(m);
  bind_adaptation(m);
  m.def("autocovariance", &lockstep::autocovariance, "draws"_a, "max_lag"_a.none());
  m.def(
      "effective_sample_size",
      [](const Tensor& draws, std::optional<std::int64_t> max_lag, std::optional<double> threshold,
         bool by_pairs, bool across_chains) {
        return lockstep::effective_sample_size(draws, {max_lag, threshold, by_pairs},
                                               across_chains);
      },
      "draws"_a, "max_lag"_a.none(), "threshold"_a.none(), "by_pairs"_a, "across_chains"_a);
  m.def("potential_scale_reduction", &lockstep::potential_scale_reduction);
}

}  // namespace steppe::python
