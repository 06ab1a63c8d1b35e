// The public interface: checking the options, and putting a run together.
#include <algorithm>
#include <cmath>

#include "graph/message.h"
#include "graph/traverse.h"
#include "mcmc/on_gpu/choice.h"
#include "mcmc/on_gpu/rounds.h"
#include "mcmc/ranks.h"
#include "mcmc/scheduler.h"
#include "steppe/config.h"
#include "steppe/distributed.h"
#include "steppe/function.h"
#include "steppe/mcmc.h"
#include "steppe/variable.h"

namespace steppe::mcmc {
namespace {

// Keeps every count of iterations, over all chains, well inside 64 bits.
constexpr std::int64_t kMostIterations = std::int64_t{1} << 40;
constexpr int kMostChains = 1 << 16;

template <class T>
void check_range(const char* option, T value, T lowest, T highest) {
  if (value >= lowest && value <= highest) return;
  const bool low = value < lowest;
  throw ValueError(graph::message("sample: ", option,
                                  low ? " must be at least " : " must be at most ",
                                  low ? lowest : highest, ", not ", value));
}

void require(bool holds, const char* rule) {
  if (!holds) throw ValueError(graph::message("sample: ", rule));
}

void check(const Options& options) {
  check_range("chains", options.chains, 1, kMostChains);
  check_range<std::int64_t>("warmup", options.warmup, 0, kMostIterations);
  check_range<std::int64_t>("thin", options.thin, 1, kMostIterations);
  check_range("max_tree_depth", options.max_tree_depth, 1, 30);
  check_range("max_halvings", options.max_halvings.value_or(0), 0, 30);
  check_range("steps", options.steps, 1, 1 << 30);
  require(options.jitter >= 0 && options.jitter <= 1, "jitter must be from 0 to 1");
  const double reach = options.init_jitter.value_or(0);
  require(reach >= 0 && std::isfinite(reach), "init_jitter must be finite and not negative");
  const double step = options.step_size.value_or(1);
  require(step > 0 && std::isfinite(step), "step_size must be finite and positive");
  const double accept = options.target_accept.value_or(0.5);
  require(accept > 0 && accept < 1, "target_accept must lie between 0 and 1");
  require(options.step_size || options.adapt_step != StepAdaptation::Fixed,
          "a fixed step needs a step_size");
}

MetricKind metric_for(const Options& options, const Target& target) {
  // A fixed step size is given in the parameters' own units, so nothing may rescale them.
  if (options.adapt_step == StepAdaptation::Fixed) return MetricKind::Identity;
  // An estimate. Fitting directions takes time cubic in the coordinates.
  constexpr std::int64_t kMostForLowRank = 256;
  return target.size() <= kMostForLowRank ? MetricKind::LowRank : MetricKind::Diagonal;
}

int halvings_for(const Options& options) {
  // A fixed step must be taken as it was given.
  return options.kernel != Kernel::Nuts || options.adapt_step == StepAdaptation::Fixed ? 0 : 10;
}

Integrator integrator_for(const Options& options, const Target& target) {
  // A step size or a number of steps that the user gives refers to the leapfrog.
  if (options.kernel != Kernel::Nuts || options.adapt_step == StepAdaptation::Fixed)
    return Integrator::Leapfrog;
  // An estimate. The two-stage integrator's smaller error matters more as the coordinates grow.
  constexpr std::int64_t kMostForLeapfrog = 50;
  return target.size() <= kMostForLeapfrog ? Integrator::Leapfrog : Integrator::TwoStage;
}

distributed::Share own_chains(const Options& options) {
  if (options.across_ranks) return distributed::share_of(options.chains);
  return {options.chains, 0, options.chains};
}

// For Run::non_finite_gradient. If the ranks share the run, they all give the same name.
std::string non_finite_gradient_in(const std::deque<Chain>& chains, const Target& target,
                                   bool is_shared) {
  std::int64_t first = target.size();
  for (const Chain& chain : chains)
    first = std::min(first, chain.non_finite_coordinate.value_or(first));
  if (is_shared) {
    for (const Tensors& theirs : distributed::all_gather({Tensor::scalar(first)}))
      first = std::min(first, theirs[0].item<std::int64_t>());
  }
  return first < target.size() ? target.parameter_at(first) : "";
}

}  // namespace

Sampler::Sampler(const Model& model, const Options& options) : options_(options) {
  check(options);
  require(static_cast<bool>(model.log_density), "the model has no log density");
  require(model.dtype == DType::Float64 || model.dtype == DType::Float32,
          "dtype must be float64 or float32");
  require(model.starts.empty() || std::ssize(model.starts) == options.chains,
          "starts must have one entry for each chain");
  if (!model.starts.empty() && !options.init_jitter) options_.init_jitter = 0;
  if (is_tracing()) throw TraceError("sample: it cannot run inside a traced function");

  const InitScope outside_tapes;
  const bool walks = options.kernel == Kernel::RandomWalk;
  const auto chains = static_cast<int>(std::max<std::int64_t>(1, own_chains(options).count));
  const int threads_for_each = std::max(1, config::threads() / chains);
  const runtime::Device& device = runtime::current_device();
  const bool is_free_to_choose = runtime::device_is_automatic();
  // Set-up runs on the CPU, since work that is done once is not worth compiling for a GPU.
  const DeviceScope on_host("cpu");
  target_ = std::make_shared<const Target>(model, !walks, threads_for_each);
  if (options.integrator == Integrator::Auto)
    options_.integrator = integrator_for(options, *target_);
  if (!options.max_halvings) options_.max_halvings = halvings_for(options);
  if (options.metric == MetricKind::Auto) options_.metric = metric_for(options, *target_);
  const auto most_of_a_rank =
      options.across_ranks ? (options.chains - 1) / distributed::size() + 1 : options.chains;
  if (!can_run_chains(device) || !is_free_to_choose) options_.on_gpu = can_run_chains(device);
  if (!options_.on_gpu.has_value())
    options_.on_gpu = is_faster_on_gpu(*target_, options_, most_of_a_rank, device);
  if (options_.on_gpu == true)
    batched_ = std::make_shared<const BatchedDensity>(*target_, options_, chains, device);
}

Run Sampler::empty_run() const {
  const std::vector<ChainState> state(options_.chains);
  return DrawTable(target_->kept(), options_, 0, state).into_run(state);
}

Run Sampler::run(std::int64_t draws, const std::vector<ChainState>& from,
                 const ProgressFunction& progress) const {
  check_range<std::int64_t>("draws", draws, 0, kMostIterations / options_.thin);
  require(from.empty() || std::ssize(from) == options_.chains,
          "there must be one state to resume for each chain");
  const InitScope outside_tapes;
  const bool is_shared = options_.across_ranks && distributed::size() > 1;
  if (is_shared) {
    distributed::barrier(graph::message("sampling ", draws, " draws of ", options_.chains,
                                        " chains in ", target_->size(), " coordinates with seed ",
                                        options_.seed));
  }
  const distributed::Share own = own_chains(options_);
  std::vector<ChainState> state = from;
  state.resize(options_.chains);
  state = graph::part_of(state, own.first, own.first + own.count);
  std::deque<Chain> chains;
  for (int i = 0; i < own.count; ++i)
    chains.emplace_back(*target_, options_, static_cast<int>(own.first) + i, state[i]);
  DrawTable table(target_->kept(), options_, draws, state);
  const std::vector<ChainState> cold(own.count);
  const auto is_cold = [](const ChainState& chain) { return chain.iterations == 0; };
  if (options_.keep_warmup && std::ranges::all_of(from, is_cold))
    table.warmup = std::make_unique<DrawTable>(target_->kept(), options_, options_.warmup, cold);
  std::exception_ptr interruption;
  if (own.count > 0) {
    interruption = batched_ ? run_together(*target_, *batched_, options_, chains, table, progress)
                            : run_chains(*target_, options_, chains, table, progress);
  }
  // The other ranks have not stopped at the same draw, so there is no partial run to return.
  if (is_shared && interruption) std::rethrow_exception(interruption);
  for (int i = 0; i < own.count; ++i) state[i] = chains[i].state();
  const auto of_all_ranks = [&](const Run& run) { return is_shared ? gather_chains(run) : run; };
  const Run warmup = table.warmup ? of_all_ranks(std::move(*table.warmup).into_run(cold)) : Run{};
  Run result = of_all_ranks(std::move(table).into_run(std::move(state)));
  result.interruption = interruption;
  result.warmup_draws = warmup.draws;
  result.warmup_statistics = warmup.statistics;
  result.non_finite_gradient = non_finite_gradient_in(chains, *target_, is_shared);
  return result;
}

}  // namespace steppe::mcmc
