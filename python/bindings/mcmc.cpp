// The sampler, on flat lists. The package adds the nesting.
#include "steppe/mcmc.h"

#include <nanobind/stl/string.h>

#include "choices.h"
#include "interpreter.h"
#include "module.h"
#include "ndarray.h"

namespace steppe::python {
namespace {

using Entries = nb::typed<nb::dict, nb::str, nb::any>;
using Results = nb::typed<nb::tuple, nb::any, nb::ellipsis>;

mcmc::Bijection bijection_of(const nb::object& constraint) {
  return {[constraint](const Tensor& free) {
            const nb::object both = constraint.attr("constrain")(free);
            return std::pair{to_tensor(both[0]), to_tensor(both[1])};
          },
          [constraint](const Tensor& value) {
            return to_tensor(constraint.attr("unconstrain")(value));
          }};
}

// From (name, init, rule), where a rule is None, a constraint or a function that gives one.
mcmc::Parameter parameter_of(nb::handle entry) {
  mcmc::Parameter parameter{load<std::string>(entry[0]), to_tensor(entry[1])};
  const nb::object rule = entry[2];
  if (nb::hasattr(rule, "constrain")) {
    parameter.constraint = bijection_of(rule);
  } else if (!rule.is_none()) {
    parameter.dependent_constraint = [rule](const Tensors& values) {
      nb::list known;
      for (const Tensor& value : values) known.append(value ? wrap(value) : nb::none());
      return bijection_of(rule(known));
    };
  }
  return parameter;
}

template <class T>
T option_of(const Entries& given, const char* name) {
  try {
    return load<T>(given[name]);
  } catch (const std::exception&) {
    throw DTypeError("sample: " + std::string(name) + " cannot be " +
                     nb::repr(given[name]).c_str());
  }
}

mcmc::Options options_of(const Entries& given) {
  using enum mcmc::Kernel;
  using enum mcmc::MetricKind;
  using enum mcmc::StepAdaptation;
  const auto text = [&](const char* name) { return std::string(nb::str(given[name]).c_str()); };
  return {.kernel = choice_named<mcmc::Kernel>("sample", "kernel", text("kernel"),
                                               {{"nuts", Nuts}, {"hmc", Hmc}, {"rwm", RandomWalk}}),
          .chains = option_of<int>(given, "chains"),
          .warmup = option_of<std::int64_t>(given, "warmup"),
          .thin = option_of<std::int64_t>(given, "thin"),
          .seed = static_cast<std::uint64_t>(option_of<std::int64_t>(given, "seed")),
          .metric = choice_named<mcmc::MetricKind>("sample", "metric", text("metric"),
                                                   {{"auto", Auto},
                                                    {"identity", Identity},
                                                    {"diagonal", Diagonal},
                                                    {"low_rank", LowRank},
                                                    {"dense", Dense}}),
          .integrator = choice_named<mcmc::Integrator>("sample", "integrator", text("integrator"),
                                                       {{"auto", mcmc::Integrator::Auto},
                                                        {"leapfrog", mcmc::Integrator::Leapfrog},
                                                        {"two_stage", mcmc::Integrator::TwoStage}}),
          .adapt_step = choice_named<mcmc::StepAdaptation>(
              "sample", "adapt_step", text("adapt_step"),
              {{"dual_averaging", DualAveraging}, {"simple", Simple}, {"fixed", Fixed}}),
          .step_size = option_of<std::optional<double>>(given, "step_size"),
          .target_accept = option_of<std::optional<double>>(given, "target_accept"),
          .max_tree_depth = option_of<int>(given, "max_tree_depth"),
          .steps = option_of<int>(given, "steps"),
          .jitter = option_of<double>(given, "jitter"),
          .init_jitter = option_of<std::optional<double>>(given, "init_jitter"),
          .on_gpu = option_of<std::optional<bool>>(given, "on_gpu"),
          .keep_warmup = given.contains("keep_warmup") && option_of<bool>(given, "keep_warmup"),
          .max_halvings = option_of<std::optional<int>>(given, "max_halvings")};
}

// A chain's state is a list of arrays: its fields in order, and then its rows ahead.
mcmc::ChainState state_of(const Tensors& fields) {
  constexpr int kFields = 6;
  if (fields.empty()) return {};
  if (fields.size() < kFields) throw ValueError("sample: a chain's state is incomplete");
  return {fields[0].item<std::int64_t>(),
          fields[1].item<double>(),
          fields[2],
          fields[3],
          fields[4],
          fields[5],
          {fields.begin() + kFields, fields.end()}};
}

nb::list arrays_of(const mcmc::ChainState& state) {
  nb::list arrays;
  if (state.iterations == 0) return arrays;
  for (const Tensor& field : {Tensor::scalar(state.iterations), Tensor::scalar(state.step_size),
                              state.position, state.scale, state.directions, state.stretches}) {
    arrays.append(view_as_numpy(field));
  }
  for (const Tensor& rows : state.ahead) arrays.append(view_as_numpy(rows));
  return arrays;
}

// Ctrl-C only ends a run early. Any other error from a signal handler or `progress` is rethrown.
bool was_interrupted(const mcmc::Run& run) {
  try {
    if (run.interruption) std::rethrow_exception(run.interruption);
  } catch (const nb::python_error& error) {
    if (error.matches(PyExc_KeyboardInterrupt)) return true;
    throw;
  }
  return false;
}

nb::tuple columns_of(const Tensors& draws, const decltype(mcmc::Run::statistics)& named) {
  nb::list kept;
  nb::dict statistics;
  for (const Tensor& values : draws) kept.append(hand_over_to_numpy(values));
  for (const auto& [name, values] : named) statistics[name.c_str()] = hand_over_to_numpy(values);
  return nb::make_tuple(kept, statistics);
}

Results results_of(const mcmc::Run& run) {
  const bool interrupted = was_interrupted(run);
  nb::list reached;
  for (const mcmc::ChainState& state : run.state) reached.append(arrays_of(state));
  return nb::make_tuple(columns_of(run.draws, run.statistics),
                        columns_of(run.warmup_draws, run.warmup_statistics), reached, interrupted,
                        run.non_finite_gradient);
}

Results run_sampler(const mcmc::Sampler& sampler, std::int64_t draws, const Objects& states,
                    nb::handle progress) {
  std::vector<mcmc::ChainState> from;
  for (const nb::handle state : states) from.push_back(state_of(load<Tensors>(state)));
  const mcmc::ProgressFunction report = [progress](const mcmc::Progress& now) {
    with_gil([&] { progress(now.iterations, now.divergences, now.warming_up); });
  };
  return results_of(sampler.run(draws, from, progress.is_none() ? nullptr : report));
}

}  // namespace

void bind_mcmc(nb::module_& m) {
  nb::class_<mcmc::Sampler>(m, "Sampler")
      .def(
          "__init__",
          [](mcmc::Sampler* self, const Callback& log_density, const Objects& parameters,
             const Objects& starts, const Callback& keep, DType dtype, const Entries& options,
             bool across_ranks) {
            mcmc::Model model{
                .log_density = [&](const Tensors& xs) { return to_tensor(log_density(xs)); },
                .keep = [&](const Tensors& xs) { return load<Tensors>(keep(xs)); },
                .dtype = dtype};
            for (const nb::handle entry : parameters)
              model.parameters.push_back(parameter_of(entry));
            for (const nb::handle start : starts) model.starts.push_back(load<Tensors>(start));
            mcmc::Options chosen = options_of(options);
            chosen.across_ranks = across_ranks;
            new (self) mcmc::Sampler(model, chosen);
          },
          "log_density"_a, "parameters"_a, "starts"_a, "keep"_a, "dtype"_a, "options"_a,
          "across_ranks"_a)
      .def_prop_ro("integrator",
                   [](const mcmc::Sampler& self) {
                     return self.options().integrator == mcmc::Integrator::Leapfrog ? "leapfrog"
                                                                                    : "two_stage";
                   })
      .def_prop_ro("on_gpu",
                   [](const mcmc::Sampler& self) { return self.options().on_gpu == true; })
      .def("empty_run", [](const mcmc::Sampler& self) { return results_of(self.empty_run()); })
      .def("run", &run_sampler, "draws"_a, "states"_a, "progress"_a.none(),
           "Gives the draws with their statistics, those of the warm-up, the chains' states and "
           "whether Ctrl-C ended the run.");
}

}  // namespace steppe::python
