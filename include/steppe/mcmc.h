// Markov chain Monte Carlo. The log density is traced once, and the chains run on its compiled
// form.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "steppe/tensor.h"

namespace steppe::mcmc {

// How a parameter is made from a free one, which may take any real values.
struct Bijection {
  // Gives the value, and the logarithm of the map's Jacobian determinant as a scalar.
  std::function<std::pair<Tensor, Tensor>(const Tensor& free)> constrain;
  std::function<Tensor(const Tensor& value)> unconstrain;

  // From a Constraint, or anything else that has these two methods.
  template <class C>
  static Bijection of(const C& constraint) {
    return {[constraint](const Tensor& free) { return constraint.constrain(free); },
            [constraint](const Tensor& value) { return constraint.unconstrain(value); }};
  }
};

struct Parameter {
  // For errors.
  std::string name;
  // The chains start around this value, which is in the constrained space.
  Tensor init;
  std::optional<Bijection> constraint;
  // Replaces `constraint` where that depends on other parameters. The function is given all
  // parameters. A later parameter that has a dependent constraint itself is an empty Tensor there.
  std::function<Bijection(const Tensors& parameters)> dependent_constraint;
};

struct Model {
  // The log density of the constrained parameters, up to a constant. The Jacobians are added to it.
  std::function<Tensor(const Tensors& parameters)> log_density;
  std::vector<Parameter> parameters;
  // What to store of each draw. By default, the parameters.
  TensorFunction keep;
  // The dtype of the log density, the constraints and `keep`: Float32 or Float64. The chains
  // themselves use Float64.
  DType dtype = DType::Float64;
  // For each chain, values of the parameters at which it starts. By default, around their `init`.
  std::vector<Tensors> starts;
};

enum class Kernel : std::uint8_t { RandomWalk, Hmc, Nuts };
enum class MetricKind : std::uint8_t { Auto, Identity, Diagonal, LowRank, Dense };
// TwoStage takes two gradients a step, and with many coordinates its steps are much more than twice
// as long.
enum class Integrator : std::uint8_t { Auto, Leapfrog, TwoStage };
enum class StepAdaptation : std::uint8_t { Fixed, Simple, DualAveraging };

struct Options {
  Kernel kernel = Kernel::Nuts;
  int chains = 4;
  // Iterations that tune the step size and the metric, and are not stored.
  std::int64_t warmup = 1000;
  // Iterations for each stored draw.
  std::int64_t thin = 1;
  std::uint64_t seed = 0;
  MetricKind metric = MetricKind::Auto;
  Integrator integrator = Integrator::Auto;
  StepAdaptation adapt_step = StepAdaptation::DualAveraging;
  // The fixed step size, or the one to start from.
  std::optional<double> step_size;
  // By default 0.85, which divergences in the warm-up raise, or 0.234 for the random walk.
  std::optional<double> target_accept;
  int max_tree_depth = 10;
  // HMC takes between steps * (1 - jitter) and steps * (1 + jitter) steps.
  int steps = 10;
  double jitter = 0.5;
  // Each chain starts up to this far from `init`, in each free coordinate. By default 2, or
  // less if the warm-up could not bring it back from there, or 0 from a start of its own.
  std::optional<double> init_jitter;
  // Whether the ranks of an MPI job share out the chains. All of them then make the same calls,
  // and each gets the whole run.
  bool across_ranks = true;
  // Whether the chains use the GPU under STEPPE_DEVICE=auto. By default they do if an estimate of
  // their work says that it is faster. To resume a run exactly, give what its Sampler chose.
  std::optional<bool> on_gpu;
  // Whether the run that starts the chains also gives every iteration of the warm-up.
  bool keep_warmup = false;
  // How often NUTS may halve a step whose energy error is too large. By default 10, or 0 if the
  // step size is fixed.
  std::optional<int> max_halvings;
};

// All that a chain needs to go on. One that has not finished its warm-up starts again.
struct ChainState {
  // The iterations so far, the warm-up included. With 0, the other fields are unused.
  std::int64_t iterations = 0;
  double step_size = 0;
  // The free coordinates, (n).
  Tensor position;
  // The metric: a scale for each coordinate, (n), orthonormal directions among the scaled
  // coordinates, (k, n), and the factor by which each is stretched, (k).
  Tensor scale;
  Tensor directions;
  Tensor stretches;
  // The draws that an interrupted chain had made beyond those of the slowest chain: one tensor for
  // each kept quantity, and then one for each statistic. The next run begins with them.
  Tensors ahead;
};

struct Run {
  // Each of shape (chains, draws, ...).
  Tensors draws;
  // Each of shape (chains, draws), under ArviZ's names.
  std::vector<std::pair<std::string, Tensor>> statistics;
  std::vector<ChainState> state;
  // What the progress function or the host's check for interrupts threw, if that ended the run
  // early. The draws are then those that all chains had reached.
  std::exception_ptr interruption;
  // As `draws` and `statistics`, if the warm-up is kept.
  Tensors warmup_draws;
  std::vector<std::pair<std::string, Tensor>> warmup_statistics;
  // Names a parameter whose gradient was NaN or infinite after the warm-up, at a point where the
  // log density was finite. Such a gradient counts as 0. Empty if none was seen.
  std::string non_finite_gradient;
};

// Called on the calling thread some ten times a second, with totals over the chains of this run.
struct Progress {
  std::int64_t iterations = 0;
  std::int64_t planned_iterations = 0;
  std::int64_t divergences = 0;
  bool warming_up = false;
};
using ProgressFunction = std::function<void(const Progress&)>;

class BatchedDensity;
class Target;

// A compiled model. It holds the values that the model's tensors and variables had when it was
// made.
class Sampler {
 public:
  // Throws if an option is out of range, or the density or its gradient is not finite at the start.
  Sampler(const Model& model, const Options& options);

  // The options, with each Auto replaced by what the sampler chose.
  const Options& options() const { return options_; }

  // Starts the chains, or continues those of an earlier run. The draws depend on the seed, but not
  // on how they are divided among runs.
  Run run(std::int64_t draws, const std::vector<ChainState>& from = {},
          const ProgressFunction& progress = nullptr) const;
  // A run with no draws. It gives the shapes of the results without a warm-up.
  Run empty_run() const;

 private:
  Options options_;
  std::shared_ptr<const Target> target_;
  // Null on the CPU.
  std::shared_ptr<const BatchedDensity> batched_;
};

inline Run sample(const Model& model, std::int64_t draws = 1000, const Options& options = {}) {
  return Sampler(model, options).run(draws);
}

}  // namespace steppe::mcmc
