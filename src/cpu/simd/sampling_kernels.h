// The samplers' passes over vectors of `n` float64 elements.
#pragma once

#include <cstdint>

namespace steppe::cpu {

// A piece of trajectory: the momenta at its two ends, and the sum of all its momenta.
struct MomentumSpan {
  const double* first;
  const double* last;
  const double* sum;
};

struct SamplingKernels {
  // out = base + factor * a * b, where a null base is 0 and a null b is 1. `out` may be an operand.
  // Returns the sum of the squares of `out`.
  double (*add_product)(std::int64_t n, const double* base, double factor, const double* a,
                        const double* b, double* out);
  // Moves the momentum for the time `kick` and then the position for the time `drift`, under a
  // diagonal metric. The new vectors may be the old ones.
  void (*kick_and_drift)(std::int64_t n, double kick, double drift, const double* scale,
                         const double* gradient, const double* momentum, const double* position,
                         double* new_momentum, double* new_position);
  // Writes the sum of the momenta of `a` and of `b`, which follows it. Returns whether there is a
  // U-turn over both, or over either one with the nearest point of the other.
  bool (*join)(std::int64_t n, const MomentumSpan& a, const MomentumSpan& b, double* sum);

  // For a matrix of `count` rows in C order: out = matrix v, and out += weights matrix.
  void (*project)(std::int64_t n, std::int64_t count, const double* matrix, const double* v,
                  double* out);
  void (*add_rows)(std::int64_t n, std::int64_t count, const double* matrix, const double* weights,
                   double* out);
};

}  // namespace steppe::cpu
