#include "gpu/device_context.h"

#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "graph/message.h"
#include "graph/state_lock.h"
#include "runtime/gpu_account.h"
#include "runtime/thread_pool.h"
#include "steppe/config.h"
#include "steppe/profile.h"

namespace steppe::gpu {
namespace {

using runtime::gpu_account;

// Estimates: a transfer that dwarfs its own latency, and a copy that is worth waking a thread for.
constexpr std::int64_t kSegmentBytes = std::int64_t{8} << 20;
constexpr std::int64_t kBytesPerThread = std::int64_t{256} << 10;

std::recursive_mutex& gpu_mutex() {
  static auto* const mutex = new std::recursive_mutex;
  return *mutex;
}

}  // namespace

class DeviceContext::Copy final : public graph::Storage::Mirror {
 public:
  Copy(DeviceContext& context, const graph::Storage& storage)
      : context(context), lease(context.pool_.take(storage.bytes())), storage_(storage) {
    const std::lock_guard lock(all().mutex);
    all().copies.insert(this);
  }
  ~Copy() override {
    if (!context.is_own()) return;
    const std::lock_guard lock(all().mutex);
    all().copies.erase(this);
  }

  // Downloads every value before a fork, since the child cannot reach the GPU.
  static void fetch_all() {
    if (all().process != getpid()) return;
    const std::lock_guard gpus(gpu_mutex());
    const std::lock_guard lock(all().mutex);
    try {
      for (Copy* copy : all().copies) copy->fetch(copy->storage_);
    } catch (const Error&) {
      return;  // The GPU has failed. Reading one of its values will report that.
    }
  }

  // Moves the least recently used values to the host until `bytes` are free, sparing those that
  // `run` or a later run has used. Returns whether it found any.
  static bool evict(DeviceContext& context, std::int64_t bytes, std::int64_t run) {
    const std::lock_guard lock(all().mutex);
    std::multimap<std::int64_t, Copy*> idle;
    for (Copy* copy : all().copies) {
      const BufferPool::Block& block = copy->lease.block;
      if (&copy->context == &context && block.handle != 0 && block.last_run < run)
        idle.emplace(block.last_run, copy);
    }
    for (auto next = idle.begin(); next != idle.end() && bytes > 0; ++next) {
      Copy& copy = *next->second;
      copy.fetch(copy.storage_);
      copy.storage_.set_newest(graph::Storage::Newest::Host);
      bytes -= std::exchange(copy.lease, {}).block.bytes;
    }
    return !idle.empty();
  }

  void fetch(const graph::Storage& storage) override {
    const Lock lock(context);
    if (storage.newest() != graph::Storage::Newest::Mirror) return;
    context.download(lease.address(), storage.host_memory(), storage.bytes());
    storage.set_newest(graph::Storage::Newest::Both);
  }

  DeviceContext& context;
  BufferPool::Lease lease;

 private:
  struct All {
    std::mutex mutex;
    std::unordered_set<Copy*> copies;
    int process = getpid();
  };
  static All& all() {
    static auto* const instance = (graph::set_fork_hook(fetch_all), new All);
    return *instance;
  }

  const graph::Storage& storage_;
};

DeviceContext::Lock::Lock(DeviceContext& context)
    : context_(context), lock_(gpu_mutex(), std::defer_lock) {
  if (!context.is_own()) {
    throw DependencyError(context.traits().name +
                          " cannot be used in a forked child. Choose the CPU there, or start the "
                          "process with `spawn`.");
  }
  lock_.lock();
  context_.driver().attach();
}

void DeviceContext::Lock::pause_for(const std::function<void()>& work) {
  const auto resume = [&] {
    lock_.lock();
    context_.driver().attach();
  };
  lock_.unlock();
  try {
    work();
  } catch (...) {
    resume();
    throw;
  }
  resume();
}

DeviceContext::DeviceContext(std::unique_ptr<Driver> driver)
    : driver_(std::move(driver)),
      traits_(driver_->traits()),
      pool_(*driver_, [this](std::int64_t bytes) { return make_room(bytes); }),
      staging_(driver_->allocate_pinned(kSegments * kSegmentBytes)) {
  traits_.plan = [this](const LibraryProduct& product) {
    PlannedCall call;
    graph::run_unlocked([&] {
      const Lock lock(*this);
      call = driver_->plan(product);
    });
    return call;
  };
}

std::vector<Handle> DeviceContext::kernels_for(const std::vector<std::string>& sources) {
  std::vector<std::string> missing;
  for (const std::string& source : sources) {
    if (!kernels_.contains(source)) missing.push_back(source);
  }
  if (!missing.empty()) {
    const std::vector<Handle> compiled = driver_->compile(missing);
    for (std::size_t i = 0; i < missing.size(); ++i) kernels_[missing[i]] = compiled[i];
    gpu_account.kernels_compiled += std::ssize(missing);
  }
  std::vector<Handle> handles;
  for (const std::string& source : sources) handles.push_back(kernels_.at(source));
  return handles;
}

void DeviceContext::count_time_of(std::int64_t run) {
  if (!std::exchange(is_timed_[end_event(run)], false)) return;
  gpu_account.busy_nanoseconds +=
      static_cast<std::int64_t>(1e9 * driver_->seconds_between(start_event(run), end_event(run)));
}

void DeviceContext::forget_later(Handle recording) {
  if (!is_own()) return;
  const std::lock_guard lock(unwanted_mutex_);
  unwanted_recordings_.push_back(recording);
}

void DeviceContext::begin_run() {
  {
    const std::lock_guard lock(unwanted_mutex_);
    for (const Handle recording : std::exchange(unwanted_recordings_, {}))
      driver_->forget(recording);
  }
  driver_->wait_for(end_event(run_));
  count_time_of(run_);
  if (is_profiling()) driver_->record_event(Queue::Compute, start_event(run_));
  is_starting_timed_ = is_profiling();
  if (open_runs_++ == 0) first_open_run_ = run_;
}

void DeviceContext::end_run() {
  --open_runs_;
  if (run_ != first_open_run_) last_resumed_run_ = run_;
  driver_->record_event(Queue::Compute, end_event(run_));
  is_timed_[end_event(run_++)] = std::exchange(is_starting_timed_, false);
}

DeviceContext::Copy& DeviceContext::copy_of(graph::Storage& storage) {
  auto* copy = static_cast<Copy*>(storage.mirror());
  if (copy == nullptr || &copy->context != this) {
    auto fresh = std::make_unique<Copy>(*this, storage);
    copy = fresh.get();
    storage.set_mirror(std::move(fresh));
  }
  if (copy->lease.block.handle == 0) copy->lease = pool_.take(storage.bytes());
  return *copy;
}

bool DeviceContext::make_room(std::int64_t bytes) {
  return !std::exchange(workspace_, {}).empty() ||
         Copy::evict(*this, bytes, open_runs_ > 0 ? first_open_run_ : run_);
}

Address DeviceContext::room(graph::Storage& storage) {
  BufferPool::Lease& lease = copy_of(storage).lease;
  lease.block.last_run = run_;
  return lease.address();
}

// Chooses the queue for an upload into the buffer, which queued kernels may still be reading. The
// upload must come after those kernels.
Queue DeviceContext::queue_to_overwrite(const BufferPool::Lease& lease) {
  const std::int64_t last = std::max(lease.block.last_run, last_resumed_run_);
  if (last >= run_) return Queue::Compute;
  if (last >= std::max<std::int64_t>(0, run_ - kRunsAhead))
    driver_->make_queue_wait(Queue::Upload, end_event(last));
  return Queue::Upload;
}

Address DeviceContext::read(graph::Storage& storage) {
  const BufferPool::Lease& lease = copy_of(storage).lease;
  if (storage.newest() == graph::Storage::Newest::Host) {
    upload(queue_to_overwrite(lease), storage.host_memory(), lease.address(), storage.bytes());
    storage.set_newest(graph::Storage::Newest::Both);
  }
  return room(storage);
}

void DeviceContext::fill(graph::Storage& storage, std::int64_t rows,
                         const runtime::RowWriter& write) {
  if (storage.bytes() == 0 || storage.bytes() / rows > kSegmentBytes)
    return write(0, rows, storage.data_to_overwrite());
  const BufferPool::Lease& lease = copy_of(storage).lease;
  upload_rows(queue_to_overwrite(lease), lease.address(), rows, storage.bytes() / rows, write);
  storage.set_newest(graph::Storage::Newest::Mirror);
}

DeviceContext::Workspace DeviceContext::take_workspace(std::span<const std::int64_t> pieces) {
  Workspace workspace = std::exchange(workspace_, {});
  workspace.resize(std::max(workspace.size(), pieces.size()));
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    BufferPool::Lease& piece = workspace[i];
    if (piece.block.handle == 0 || piece.block.bytes < pieces[i]) {
      piece = {};
      piece = pool_.take(pieces[i]);
    }
    piece.block.last_run = run_;
  }
  return workspace;
}

void DeviceContext::upload(Queue queue, const std::byte* from, Address to, std::int64_t bytes) {
  upload_rows(queue, to, bytes, 1, [&](std::int64_t first, std::int64_t count, std::byte* out) {
    // Several threads copy, because one core reaches only a fraction of the GPU link's bandwidth.
    const int parts =
        static_cast<int>(std::clamp<std::int64_t>(count / kBytesPerThread, 1, config::threads()));
    runtime::parallel(parts, [&](int part) {
      const runtime::Range own = runtime::share_of(count, part, parts);
      std::memcpy(out + own.begin, from + first + own.begin, own.size());
    });
  });
}

void DeviceContext::upload_rows(Queue queue, Address to, std::int64_t rows, std::int64_t row_bytes,
                                const runtime::RowWriter& write) {
  gpu_account.uploaded_bytes += rows * row_bytes;
  for (std::int64_t first = 0; first < rows;) {
    if (segment_used_ + row_bytes > kSegmentBytes) {
      segment_ = (segment_ + 1) % kSegments;
      segment_used_ = 0;
      driver_->wait_for(segment_event());
    }
    const std::int64_t count = std::min(rows - first, (kSegmentBytes - segment_used_) / row_bytes);
    std::byte* const pinned = staging_ + segment_ * kSegmentBytes + segment_used_;
    write(first, count, pinned);
    // A segment has one event, which must come after all its uploads, on either queue.
    if (std::exchange(last_upload_queue_, queue) != queue)
      driver_->make_queue_wait(queue, segment_event());
    driver_->upload(queue, pinned, {to.buffer, to.offset + first * row_bytes}, count * row_bytes);
    driver_->record_event(queue, segment_event());
    if (queue == Queue::Upload) driver_->make_queue_wait(Queue::Compute, segment_event());
    segment_used_ += (count * row_bytes + 255) / 256 * 256;
    first += count;
  }
}

void DeviceContext::download(Address from, std::byte* to, std::int64_t bytes) {
  if (bytes == 0) return;
  if (is_busy_) drain();
  driver_->download(from, to, bytes);
  gpu_account.downloaded_bytes += bytes;
}

void DeviceContext::drain() {
  driver_->finish();
  if (std::exchange(is_busy_, false)) ++gpu_account.waits;
  for (int run = 0; run < kRunsAhead; ++run) count_time_of(run);
}

int DeviceChoice::among(int count, const std::string& kind) const {
  if (count > 0 && index < count) return index >= 0 ? index : local_rank % count;
  throw DependencyError(graph::message("There is no device ", kind, ":", std::max(index, 0),
                                       ": the driver finds ", count));
}

}  // namespace steppe::gpu
