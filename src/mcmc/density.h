// Evaluates the target's log density and gradient. Each thread has its own Density.
#pragma once

#include <atomic>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>

#include "cpu/loops.h"
#include "graph/state_lock.h"
#include "mcmc/target.h"
#include "mcmc/vector_pool.h"

namespace steppe::mcmc {

// A position in free coordinates. The gradient is empty if the target has none.
struct Point {
  Vector position;
  Vector gradient;
  double log_density = 0;
};

// A point at which the log density was finite, but one coordinate of its gradient was not.
struct NonFiniteGradient {
  std::int64_t coordinate;
  double log_density;
};

// Thrown to leave an iteration once the run has been told to stop.
struct Stopped {};

class Density {
 public:
  Density(const Target& target, const std::atomic<bool>& stop)
      : size_(target.size()),
        has_gradient_(target.has_gradient()),
        stop_(stop),
        kernels_(cpu::kernels().sampling),
        runner_(target.density()),
        pool_(size_),
        check_period_(is_small(target.density().work()) ? 16 : 1) {}

  std::int64_t size() const { return size_; }
  bool has_gradient() const { return has_gradient_; }
  const cpu::SamplingKernels& kernels() const { return kernels_; }
  Vector new_vector() { return pool_.take(); }

  Point at(Vector position) {
    if (stop_.load(std::memory_order_relaxed)) throw Stopped{};
    if (evaluations_++ % check_period_ == 0) graph::check_interrupt();
    Point point{std::move(position), has_gradient_ ? new_vector() : Vector()};
    std::byte* const results[] = {
        reinterpret_cast<std::byte*>(&point.log_density),
        has_gradient_ ? reinterpret_cast<std::byte*>(point.gradient.data()) : nullptr};
    runner_(point.position.data(), {results, has_gradient_ ? 2U : 1U});
    if (has_gradient_) zero_non_finite(point.gradient.data(), point.log_density);
    return point;
  }

  // The one with the highest log density since the last call, if there was any.
  std::optional<NonFiniteGradient> take_non_finite() { return std::exchange(non_finite_, {}); }

 private:
  // Whether an evaluation is so short that checking for interrupts, which reads the clock, would
  // slow it. The bound is an estimate.
  static bool is_small(const runtime::Work& work) {
    return work.elements + work.product_flops < 100'000;
  }

  // Replaces the elements that are not finite by 0. Any force that depends only on the position
  // keeps a chain exact, so a bad gradient need not cut off a region where the density is finite.
  void zero_non_finite(double* gradient, double log_density) {
    double squares = 0;
    kernels_.project(size_, 1, gradient, gradient, &squares);
    if (std::isfinite(squares)) return;
    for (std::int64_t i = 0; i < size_; ++i) {
      if (std::isfinite(gradient[i])) continue;
      gradient[i] = 0;
      if (std::isfinite(log_density) && (!non_finite_ || log_density > non_finite_->log_density))
        non_finite_ = {i, log_density};
    }
  }

  std::int64_t size_;
  bool has_gradient_;
  const std::atomic<bool>& stop_;
  const cpu::SamplingKernels& kernels_;
  runtime::RepeatedProgram::Runner runner_;
  VectorPool pool_;
  std::uint32_t check_period_, evaluations_ = 0;
  std::optional<NonFiniteGradient> non_finite_;
};

}  // namespace steppe::mcmc
