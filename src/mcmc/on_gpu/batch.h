// Chains that advance together on a GPU. The words of this folder, some of which appear in kernels:
//
// A tick evaluates the density once for all chains, and then moves each to the next position that
// it needs, wherever it is in its trajectory and in its run. A round is the ticks between two waits
// of the host. A leg is the rounds with the same settings: one regime of the warm-up, or all the
// sampling. A seat is a chain's index within the batch, and a course is a chain's state.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "mcmc/metric.h"
#include "mcmc/on_gpu/batched_density.h"
#include "mcmc/on_gpu/course.h"
#include "mcmc/on_gpu/tick_kernels.h"

namespace steppe::mcmc {

// A Batch is used by one thread, which must not hold the host's lock.
class Batch {
 public:
  // `positions` has one entry for each of the density's seats.
  Batch(const BatchedDensity& density, const Options& options,
        std::span<const std::vector<double>* const> positions);
  ~Batch();
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;

  // Starts a leg. All chains must be resting. `metrics` has one entry for each seat.
  void begin(const rules::Leg& leg, std::span<const Metric* const> metrics);

  // A round is `send`, some ticks, and `fetch`, which waits for the GPU. The host may use `courses`
  // only outside a round.
  std::vector<rules::Course> courses;
  void send();
  void tick();
  void fetch();
  // A row that the chain logged in the last round.
  const double* logged(std::int64_t seat, std::int64_t row) const {
    return &log_[(row * std::ssize(courses) + seat) * leg_.row_length];
  }
  // For each seat, a coordinate whose gradient was not finite in the last tick, although the log
  // density was. The kernels zero such gradients without noting it, so only this tick can be seen.
  std::vector<std::optional<std::int64_t>> non_finite_coordinates();

 private:
  // Makes the buffer at least that large. Its contents may be lost.
  void reserve(TickBuffer buffer, std::int64_t bytes);
  template <class T>
  void upload(TickBuffer buffer, std::span<const T> values);

  const BatchedDensity& density_;
  gpu::DeviceContext& context_;
  const std::int64_t size_;
  const std::int64_t parts_;
  const std::vector<TickKernel> kernels_;
  const std::array<std::int64_t, 4> words_;
  std::vector<gpu::Handle> handles_;
  std::shared_ptr<graph::Storage> positions_;
  runtime::Storages results_;
  std::array<gpu::BufferPool::Lease, kTickBuffers> buffers_;
  rules::Leg leg_{};
  bool has_directions_ = false;
  std::vector<double> log_;
};

}  // namespace steppe::mcmc
