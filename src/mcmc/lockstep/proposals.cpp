// The kernels of transitions.h that make a single proposal, and the Metropolis test.
#include "mcmc/lockstep/flat_space.h"
#include "ops/common.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/random.h"

namespace steppe::mcmc::lockstep {

using namespace ops;

Tensors random_walk(const Tensors& parts, const Tensors& scales, bool is_uniform,
                    const Tensor& key) {
  const OpName name("random_walk");
  if (scales.size() != 1 && scales.size() != parts.size()) {
    fail<ValueError>("there must be one scale, or one for each of the state's ", parts.size(),
                     " parts, but there are ", scales.size());
  }
  std::int64_t count = 0;
  DType dtype = DType::Float32;
  for (const Tensor& part : parts) {
    if (!is_float(part.dtype())) fail<DTypeError>("the state must be floats, not ", part.dtype());
    count += part.size();
    dtype = promote_types(dtype, part.dtype());
  }
  // One draw serves all the parts.
  const Tensor noise = is_uniform ? random::uniform(key, {count}, -1, 1, dtype)
                                  : random::normal(key, {count}, 0, 1, dtype);
  Tensors moved;
  std::int64_t first = 0;
  for (const Tensor& part : parts) {
    const Tensor own = prim::reshape(prim::slice_axis(noise, 0, first, part.size()), part.shape());
    const Tensor scale = broadcast_to(scales[moved.size() % scales.size()], part.shape());
    moved.push_back(part + astype(scale, part.dtype()) * astype(own, part.dtype()));
    first += part.size();
  }
  return moved;
}

Proposal leapfrog(const LogDensity& density, const State& from, const Tensors& step_sizes,
                  const Operand& steps, const Tensor& key) {
  const FlatSpace space = [&] {
    const OpName name("leapfrog");
    return FlatSpace(density, from);
  }();
  FlatPoint point = space.flat(from);
  const Tensor initial = space.fresh_momentum(key);
  Tensor momentum = initial;
  space.integrate(point, momentum, space.flat(step_sizes), steps);
  return {space.state(point), space.parts(initial), space.parts(momentum),
          space.batched(kinetic_energy(initial) - kinetic_energy(momentum))};
}

Verdict metropolis_test(const Tensor& log_density, const Tensor& proposed_log_density,
                        const Tensor& log_correction, const Tensor& key) {
  const OpName name("metropolis_test");
  const Tensor gain = proposed_log_density - log_density + log_correction;
  // A chain that starts outside the support may still enter it.
  const Tensor enters = isneginf(log_density) & isposinf(gain) & isfinite(proposed_log_density);
  const Tensor log_ratio = where(isfinite(gain) | enters, gain, -kInfinity);
  const Tensor unit = random::uniform(key, gain.shape(), 0, 1, gain.dtype());
  return {log_ratio, less(log1p(-unit), log_ratio)};
}

}  // namespace steppe::mcmc::lockstep
