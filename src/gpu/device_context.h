// The state of one GPU in use: the values stored on it, its queue of program runs, and its compiled
// kernels.
#pragma once

#include <array>
#include <mutex>
#include <unordered_map>

#include "gpu/buffer_pool.h"
#include "runtime/device.h"

namespace steppe::gpu {

// A context is never destroyed. All methods but `traits` and `forget_later` need a Lock.
class DeviceContext {
 public:
  // Keeps other threads off all GPUs while it lives. Throws DependencyError in a forked child.
  class Lock {
   public:
    explicit Lock(DeviceContext& context);
    // Releases the lock, calls `work`, and takes the lock again. The current run is paused
    // meanwhile.
    void pause_for(const std::function<void()>& work);

   private:
    DeviceContext& context_;
    std::unique_lock<std::recursive_mutex> lock_;
  };

  explicit DeviceContext(std::unique_ptr<Driver> driver);

  const Traits& traits() const { return traits_; }
  Driver& driver() { return *driver_; }
  BufferPool& pool() { return pool_; }
  // False in a forked child, which cannot use its parent's GPU.
  bool is_own() const { return process_ == getpid(); }

  // Returns a compiled kernel for each source. The sources that are new are compiled together.
  std::vector<Handle> kernels_for(const std::vector<std::string>& sources);

  // These enclose the work of one run of a program. `begin_run` waits if the host is kRunsAhead
  // runs ahead of the GPU.
  void begin_run();
  void end_run();
  // Has the next run free the recording. It must not wait for the Lock: programs are destroyed
  // under other locks, which the Lock's holder may be waiting for.
  void forget_later(Handle recording);

  // The storage's address on the GPU for the current run. `read` uploads the value if it is not
  // there yet, and `room` only allocates.
  Address read(graph::Storage& storage);
  Address room(graph::Storage& storage);
  // Fills a storage on the GPU between runs. `write` puts the rows straight into pinned memory,
  // which saves a copy on the host.
  void fill(graph::Storage& storage, std::int64_t rows, const runtime::RowWriter& write);
  // Runs share one workspace, whose buffers have at least the sizes in `pieces`. A run that starts
  // while another is paused gets a workspace of its own.
  using Workspace = std::vector<BufferPool::Lease>;
  Workspace take_workspace(std::span<const std::int64_t> pieces);
  void keep_workspace(Workspace workspace) { workspace_ = std::move(workspace); }

  // `from` may be reused when this returns. Kernels that are queued later see the data.
  void upload(Queue queue, const std::byte* from, Address to, std::int64_t bytes);
  // `download` and `drain` wait for all queued work.
  void download(Address from, std::byte* to, std::int64_t bytes);
  void drain();
  // Notes that work has been queued since the last wait.
  void note_work() { is_busy_ = true; }

 private:
  class Copy;
  // Estimates: enough queued runs and staging segments that neither the host nor the GPU waits.
  static constexpr int kRunsAhead = 4;
  static constexpr int kSegments = 8;
  static_assert(2 * kRunsAhead + kSegments <= kEventCount);

  static int end_event(std::int64_t run) { return static_cast<int>(run % kRunsAhead); }
  static int start_event(std::int64_t run) { return kRunsAhead + end_event(run); }
  int segment_event() const { return 2 * kRunsAhead + segment_; }
  Copy& copy_of(graph::Storage& storage);
  Queue queue_to_overwrite(const BufferPool::Lease& lease);
  void upload_rows(Queue queue, Address to, std::int64_t rows, std::int64_t row_bytes,
                   const runtime::RowWriter& write);
  bool make_room(std::int64_t bytes);
  void count_time_of(std::int64_t run);

  std::unique_ptr<Driver> driver_;
  Traits traits_;
  const int process_ = getpid();
  BufferPool pool_;
  Workspace workspace_;
  std::unordered_map<std::string, Handle> kernels_;
  // The number of the current run, or of the next one.
  std::int64_t run_ = 0;
  // How many runs have begun and not ended, and the number of the earliest of them.
  int open_runs_ = 0;
  std::int64_t first_open_run_ = 0;
  // The number under which a paused run last ended, if another ran during its pause. Its buffers
  // are marked with the earlier number that it began under, but were in use until this one.
  std::int64_t last_resumed_run_ = -1;
  std::mutex unwanted_mutex_;
  std::vector<Handle> unwanted_recordings_;
  std::array<bool, kRunsAhead> is_timed_{};
  bool is_starting_timed_ = false;
  bool is_busy_ = false;
  // Uploads pass through a ring of pinned segments.
  std::byte* staging_;
  int segment_ = 0;
  std::int64_t segment_used_ = 0;
  Queue last_upload_queue_ = Queue::Upload;
};

}  // namespace steppe::gpu
