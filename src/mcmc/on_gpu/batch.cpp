#include "mcmc/on_gpu/batch.h"

#include <algorithm>
#include <limits>

#include "runtime/launch.h"

namespace steppe::mcmc {
namespace {

constexpr std::int64_t kDoubleBytes = sizeof(double);

}  // namespace

Batch::Batch(const BatchedDensity& density, const Options& options,
             std::span<const std::vector<double>* const> positions)
    : courses(density.seats()),
      density_(density),
      context_(density.context()),
      size_(std::ssize(*positions[0])),
      parts_(parts_of_a_chain(size_, density.seats(), context_.traits())),
      kernels_(tick_kernels(size_, density.seats(), context_.traits())),
      words_{size_, density.seats(), parts_, levels_for(options)} {
  const std::int64_t seats = density.seats(), levels = levels_for(options);
  const auto vectors = [&](std::int64_t length) {
    return std::make_shared<graph::Storage>(seats * length * kDoubleBytes);
  };
  positions_ = vectors(size_);
  auto* out = reinterpret_cast<double*>(positions_->data());
  for (const std::vector<double>* position : positions) out = std::ranges::copy(*position, out).out;
  results_ = {vectors(1)};
  if (options.kernel != Kernel::RandomWalk) results_.push_back(vectors(size_));

  std::vector<std::string> sources;
  for (const TickKernel& kernel : kernels_) sources.push_back(kernel.source);
  const gpu::DeviceContext::Lock lock(context_);
  handles_ = context_.kernels_for(sources);
  reserve(kVectors,
          seats * (rules::kFrontVectors + levels * rules::kLevelVectors) * size_ * kDoubleBytes);
  reserve(kLevels, seats * levels * std::int64_t{sizeof(rules::Level)});
  reserve(kSums, seats * parts_ * levels * rules::kChecks * kDoubleBytes);
}

// After an error, ticks may still be queued. So a buffer's next owner must upload on the compute
// queue, behind them.
Batch::~Batch() {
  for (gpu::BufferPool::Lease& buffer : buffers_)
    buffer.block.last_run = std::numeric_limits<std::int64_t>::max();
}

void Batch::reserve(TickBuffer buffer, std::int64_t bytes) {
  if (buffers_[buffer].block.bytes >= bytes) return;
  buffers_[buffer] = {};
  buffers_[buffer] = context_.pool().take(bytes);
}

template <class T>
void Batch::upload(TickBuffer buffer, std::span<const T> values) {
  const std::span<const std::byte> bytes = std::as_bytes(values);
  reserve(buffer, std::ssize(bytes));
  context_.upload(gpu::Queue::Compute, bytes.data(), buffers_[buffer].address(), std::ssize(bytes));
}

void Batch::begin(const rules::Leg& leg, std::span<const Metric* const> metrics) {
  leg_ = leg;
  has_directions_ = !std::ranges::all_of(metrics, &Metric::is_diagonal);
  std::vector<double> packed;
  for (std::size_t seat = 0; seat < metrics.size(); ++seat) {
    const Metric& metric = *metrics[seat];
    courses[seat].metric = std::ssize(packed);
    courses[seat].rank = std::ssize(metric.stretches);
    packed.insert(packed.end(), metric.scale.begin(), metric.scale.end());
    for (const double stretch : metric.stretches) packed.push_back(stretch - 1);
    packed.resize(packed.size() + metric.stretches.size());
    packed.insert(packed.end(), metric.directions.begin(), metric.directions.end());
  }
  const gpu::DeviceContext::Lock lock(context_);
  upload<double>(kMetrics, packed);
  upload<rules::Leg>(kLeg, {&leg_, 1});
  reserve(kLog, leg.rows * std::ssize(courses) * leg.row_length * kDoubleBytes);
}

void Batch::send() {
  const gpu::DeviceContext::Lock lock(context_);
  upload<rules::Course>(kCourses, courses);
}

void Batch::tick() {
  density_.queue(positions_, results_);
  const gpu::DeviceContext::Lock lock(context_);
  std::array<gpu::Address, kTickBuffers> addresses{context_.read(*positions_),
                                                   context_.read(*results_.front()),
                                                   context_.read(*results_.back())};
  // The kernels below write the positions. A full GPU may evict them between two ticks, and must
  // then download them.
  positions_->set_newest(graph::Storage::Newest::Mirror);
  for (int i = kLeg; i < kTickBuffers; ++i) addresses[i] = buffers_[i].address();
  for (std::size_t i = 0; i < kernels_.size(); ++i) {
    const TickKernel& kernel = kernels_[i];
    if (kernel.is_for_directions && !has_directions_) continue;
    context_.driver().launch({handles_[i], kernel.grid, addresses, words_, /*is_wide=*/true});
    runtime::count_launch();
  }
  context_.note_work();
}

void Batch::fetch() {
  density_.finish();
  const gpu::DeviceContext::Lock lock(context_);
  const auto download = [&](TickBuffer buffer, auto& values) {
    const std::span<std::byte> bytes = std::as_writable_bytes(std::span(values));
    context_.download(buffers_[buffer].address(), bytes.data(), std::ssize(bytes));
  };
  download(kCourses, courses);
  const std::int64_t rows = std::ranges::max(courses, {}, &rules::Course::logged).logged;
  log_.resize(rows * courses.size() * leg_.row_length);
  download(kLog, log_);
}

std::vector<std::optional<std::int64_t>> Batch::non_finite_coordinates() {
  std::vector<std::optional<std::int64_t>> found(courses.size());
  if (results_.size() == 1) return found;
  const auto* const log_densities = reinterpret_cast<const double*>(results_[0]->data());
  const auto* const gradients = reinterpret_cast<const double*>(results_[1]->data());
  for (std::int64_t seat = 0; seat < std::ssize(courses); ++seat) {
    // As in Chain::advance, a point far out on a divergent trajectory does not count.
    const rules::Course& course = courses[seat];
    if (course.ticks == 0 || rules::diverges(-log_densities[seat] - course.start_energy)) continue;
    for (std::int64_t i = 0; i < size_ && !found[seat]; ++i) {
      if (!std::isfinite(gradients[seat * size_ + i])) found[seat] = i;
    }
  }
  return found;
}

}  // namespace steppe::mcmc
