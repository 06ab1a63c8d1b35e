// The parts of the extension module steppe._engine.
#pragma once

#include <nanobind/nanobind.h>

#include "steppe/tensor.h"

namespace steppe::python {

void bind_tensor(nanobind::module_& m);
void bind_variable(nanobind::module_& m);
void bind_promotion_rule(nanobind::module_& m);
void bind_transforms(nanobind::module_& m);
void bind_export(nanobind::module_& m);
void bind_config(nanobind::module_& m);
void bind_math(nanobind::module_& m);
void bind_arrays(nanobind::module_& m);
void bind_sequences(nanobind::module_& m);
void bind_statistics(nanobind::module_& m);
void bind_linalg(nanobind::module_& m);
void bind_fft(nanobind::module_& m);
void bind_special(nanobind::module_& m);
void bind_control_flow(nanobind::module_& m);
void bind_nn(nanobind::module_& m);
void bind_convolution(nanobind::module_& m);
void bind_patches(nanobind::module_& m);
void bind_ctc(nanobind::module_& m);
void bind_constraints(nanobind::module_& m);
void bind_densities(nanobind::module_& m);
void bind_log_cdfs(nanobind::module_& m);
void bind_log_survivals(nanobind::module_& m);
void bind_draws(nanobind::module_& m);
void bind_transitions(nanobind::module_& m);
void bind_diagnostics(nanobind::module_& m);
void bind_image(nanobind::module_& m);
void bind_random(nanobind::module_& m);
void bind_mcmc(nanobind::module_& m);
void bind_distributed(nanobind::module_& m);
void bind_profiler(nanobind::module_& m);
void bind_plan_overrides(nanobind::module_& m);

// As `astype`, but floats of the same dtype are copied, so that a tape can tell the two apart.
Tensor astype_or_copy(const Tensor& x, DType dtype);

// What Tensor and Variable have in common.
void bind_operators(nanobind::handle type);
void bind_array_methods(nanobind::handle type);

// Adds a method whose `self` is converted like any other argument.
template <class Function, class... Extra>
void def_method(nanobind::handle type, const char* name, Function function, const Extra&... extra) {
  nanobind::cpp_function_def(function, nanobind::scope(type), nanobind::name(name),
                             nanobind::is_method(), extra...);
}

}  // namespace steppe::python
