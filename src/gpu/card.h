// One GPU in use: the values that live on it, its queue of runs, and its compiled kernels.
#pragma once

#include <array>
#include <mutex>
#include <unordered_map>

#include "gpu/buffer_pool.h"
#include "runtime/device.h"

namespace steppe::gpu {

// Never destroyed. All but `traits` and `forget_later` need a Card::Turn.
class Card {
 public:
  // Keeps other threads off all cards. Throws DependencyError in a forked child.
  class Turn {
   public:
    explicit Turn(Card& card);
    // Calls `work` with the turn given up.
    void pause_for(const std::function<void()>& work);

   private:
    Card& card_;
    std::unique_lock<std::recursive_mutex> lock_;
  };

  explicit Card(std::unique_ptr<Driver> driver);

  const Traits& traits() const { return traits_; }
  Driver& driver() { return *driver_; }
  BufferPool& pool() { return pool_; }
  // Whether this process may use it, and is not a forked child.
  bool is_own() const { return process_ == getpid(); }

  // Each source is a kernel's parameters and body. Those that are new are compiled together.
  std::vector<Handle> kernels_for(const std::vector<std::string>& sources);

  // A program's work goes between these two. The host gets only a few runs ahead of the card.
  void begin_run();
  void end_run();
  // The next run frees it. Programs are destroyed under locks that a thread with the turn may want,
  // so this must not wait for the turn.
  void forget_later(Handle recording);

  // The storage's place on the card for the current run: holding its value, or only room for it.
  Address read(graph::Storage& storage);
  Address room(graph::Storage& storage);
  // Between runs: has its rows written to pinned memory, which spares a copy on the host.
  void fill(graph::Storage& storage, std::int64_t rows, const runtime::RowWriter& write);
  // The one workspace that runs share, in pieces of at least these sizes. A run that starts while
  // another is paused gets its own.
  using Workspace = std::vector<BufferPool::Lease>;
  Workspace take_workspace(std::span<const std::int64_t> pieces);
  void keep_workspace(Workspace workspace) { workspace_ = std::move(workspace); }

  // It has copied `from` when it returns, and later kernels see the result.
  void upload(Queue queue, const std::byte* from, Address to, std::int64_t bytes);
  // These two wait for all queued work.
  void download(Address from, std::byte* to, std::int64_t bytes);
  void drain();
  // Says that work has been queued since the last wait.
  void note_work() { is_busy_ = true; }

 private:
  class Copy;
  static constexpr int kRunsAhead = 4;
  static constexpr int kSegments = 8;
  static_assert(2 * kRunsAhead + kSegments <= kMarkCount);

  static int end_mark(std::int64_t run) { return static_cast<int>(run % kRunsAhead); }
  static int start_mark(std::int64_t run) { return kRunsAhead + end_mark(run); }
  int segment_mark() const { return 2 * kRunsAhead + segment_; }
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
  // The runs that have begun and not ended, and the number of the first of them.
  int open_runs_ = 0;
  std::int64_t first_open_run_ = 0;
  // The last that ended after another had run during its pause. It began under an earlier number,
  // which its buffers bear.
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
