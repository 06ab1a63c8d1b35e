#include "mcmc/scheduler.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <new>

#include "runtime/thread_pool.h"
#include "steppe/config.h"

namespace steppe::mcmc {
namespace {

using Clock = std::chrono::steady_clock;

// Switching to a chain costs one evaluation, so a turn has a minimum of iterations as well as of
// time. Both are estimates.
constexpr auto kShortestTurn = std::chrono::milliseconds(20);
constexpr int kFewestInTurn = 16;

class Scheduler {
 public:
  Scheduler(const Target& target, const Options& options, std::deque<Chain>& chains,
            DrawTable& table, const ProgressFunction& progress)
      : target_(target),
        options_(options),
        chains_(chains),
        table_(table),
        progress_(progress),
        statuses_(chains.size()),
        workers_(std::min(workers_for(target, chain_count()), runtime::pool_cores())) {
    for (int i = 0; i < chain_count(); ++i) {
      statuses_[i].left = chains[i].iterations_for(table.missing(i));
      planned_ += statuses_[i].left;
    }
  }

  std::exception_ptr run() {
    runtime::parallel_in_teams(workers_, target_.threads(), [this](int part) {
      try {
        work(/*is_caller=*/part == 0);
        if (part == 0) await_others();
      } catch (const Stopped&) {
        return;
      } catch (const Error&) {
        stop(failure_);
      } catch (const std::bad_alloc&) {
        stop(failure_);
      } catch (...) {
        stop(part == 0 ? interruption_ : failure_);
      }
    });
    if (failure_) std::rethrow_exception(failure_);
    return interruption_;
  }

 private:
  // A chain's progress, which all threads may read. It has cache lines to itself.
  struct alignas(128) ChainStatus {
    std::atomic<std::int64_t> left = 0;
    std::atomic<std::int64_t> divergences = 0;
    // Guarded by the mutex.
    bool taken = false;
    // Whether an iteration since the last draw diverged. Only the thread that has taken the chain
    // uses it.
    bool diverged = false;
  };

  struct Worker {
    bool is_caller;
    Density density;
    runtime::RepeatedProgram::Runner keep;
    std::vector<std::byte*> row;
  };

  static constexpr int kNone = -1;

  int chain_count() const { return static_cast<int>(chains_.size()); }

  void stop(std::exception_ptr& reason) {
    const std::lock_guard lock(mutex_);
    if (!reason) reason = std::current_exception();
    stop_ = true;
    changed_.notify_all();
  }

  // Releases the chain `held`, and takes the free chain with the most iterations left.
  int trade(int held) {
    const std::lock_guard lock(mutex_);
    if (held != kNone) statuses_[held].taken = false;
    int best = kNone;
    for (int i = 0; i < chain_count(); ++i) {
      if (!statuses_[i].taken &&
          statuses_[i].left > (best == kNone ? 0 : statuses_[best].left.load()))
        best = i;
    }
    if (best != kNone) statuses_[best].taken = true;
    changed_.notify_all();
    return best;
  }

  void work(bool is_caller) {
    const runtime::FlushDenormals flush;
    Worker worker{is_caller, Density(target_, stop_),
                  runtime::RepeatedProgram::Runner(target_.keep()),
                  std::vector<std::byte*>(target_.kept().size())};
    for (int index = trade(kNone); index != kNone; index = trade(index)) {
      Point point = chains_[index].load(worker.density);
      try {
        take_turn(worker, index, point);
      } catch (...) {
        chains_[index].store(point);
        throw;
      }
      chains_[index].store(point);
    }
  }

  void take_turn(Worker& worker, int index, Point& point) {
    Chain& chain = chains_[index];
    ChainStatus& status = statuses_[index];
    const Clock::time_point began = Clock::now();
    for (std::int64_t count = 1; status.left > 0; ++count) {
      Statistics statistics = chain.advance(worker.density, point);
      if (const std::int64_t sampled = chain.iterations() - options_.warmup; sampled > 0) {
        if (statistics.diverged) ++status.divergences;
        statistics.diverged = status.diverged |= statistics.diverged != 0;
        if (sampled % options_.thin == 0) record(table_, worker, index, point, statistics);
      } else if (table_.warmup) {
        record(*table_.warmup, worker, index, point, statistics);
      }
      --status.left;
      const Clock::time_point now = Clock::now();
      if (worker.is_caller) report(now);
      if (workers_ < chain_count() && count >= kFewestInTurn && now - began > kShortestTurn) return;
    }
  }

  void record(DrawTable& table, Worker& worker, int index, const Point& point,
              const Statistics& statistics) {
    const auto write = [&] {
      table.locate_row(index, worker.row);
      worker.keep(point.position.data(), worker.row);
      table.finish_row(index, statistics);
      statuses_[index].diverged = false;
    };
    try {
      write();
    } catch (...) {
      // The chain has already moved on, so an interrupt must not lose this row. If the exception
      // was a real error, the second attempt throws it again.
      write();
      throw;
    }
  }

  void report(Clock::time_point now) {
    if (!progress_ || now - last_report_ < kReportPeriod) return;
    last_report_ = now;
    Progress totals{.iterations = planned_, .planned_iterations = planned_};
    for (const ChainStatus& status : statuses_) {
      totals.iterations -= status.left;
      totals.divergences += status.divergences;
      totals.warming_up |= status.left > table_.draws() * options_.thin;
    }
    progress_(totals);
  }

  // Only the calling thread can report progress and be interrupted, so it keeps doing both while
  // other threads finish their chains.
  void await_others() {
    const auto is_over = [this] {
      return stop_ || std::ranges::none_of(statuses_, &ChainStatus::taken);
    };
    for (;;) {
      if (std::unique_lock lock(mutex_); changed_.wait_for(lock, kShortestTurn, is_over)) return;
      graph::check_interrupt();
      report(Clock::now());
    }
  }

  const Target& target_;
  const Options& options_;
  std::deque<Chain>& chains_;
  DrawTable& table_;
  const ProgressFunction& progress_;
  std::vector<ChainStatus> statuses_;
  int workers_;
  std::int64_t planned_ = 0;
  Clock::time_point last_report_ = Clock::now();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> stop_ = false;
  std::exception_ptr failure_, interruption_;
};

}  // namespace

int workers_for(const Target& target, int chains) {
  return std::clamp(config::threads() / target.threads(), 1, chains);
}

std::exception_ptr run_chains(const Target& target, const Options& options,
                              std::deque<Chain>& chains, DrawTable& table,
                              const ProgressFunction& progress) {
  const ProfileSpan span(steppe::Phase::Compute, runtime::profiler::kSampler);
  std::exception_ptr interruption;
  graph::run_unlocked(
      [&] { interruption = Scheduler(target, options, chains, table, progress).run(); });
  return interruption;
}

}  // namespace steppe::mcmc
