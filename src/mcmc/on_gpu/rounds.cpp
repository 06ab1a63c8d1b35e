#include "mcmc/on_gpu/rounds.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "mcmc/on_gpu/batch.h"
#include "mcmc/on_gpu/choice.h"
#include "mcmc/on_gpu/pacing.h"
#include "runtime/thread_pool.h"

namespace steppe::mcmc {
namespace {

constexpr std::int64_t kStatisticsLength = sizeof(Statistics) / sizeof(double);

class Rounds {
 public:
  Rounds(const Target& target, const BatchedDensity& density, const Options& options,
         std::deque<Chain>& chains, DrawTable& table, const ProgressFunction& progress)
      : target_(target),
        density_(density),
        options_(options),
        chains_(chains),
        table_(table),
        progress_(progress),
        pace_(usual_evaluations(options)) {
    for (int i = 0; i < std::ssize(chains); ++i)
      totals_.planned_iterations += chains[i].iterations_for(table.missing(i));
  }

  // Chains that do not fit on the GPU together run in several batches, one after another.
  void run() {
    for (first_ = 0; first_ < std::ssize(chains_); first_ += count_) {
      count_ = static_cast<int>(std::min(density_.seats(), std::ssize(chains_) - first_));
      const std::vector<std::uint64_t> streams = start();
      Batch batch(density_, options_, of_each_seat(&Chain::position));
      for (int seat = 0; seat < count_; ++seat)
        batch.courses[seat] = {.chain = chain(seat).index(), .stream = streams[seat]};
      for (Warmup* any = any_warmup(); any != nullptr; any = any_warmup()) warm_up(batch, *any);
      draw(batch);
    }
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Runner = runtime::RepeatedProgram::Runner;

  Chain& chain(int seat) const { return chains_[first_ + seat]; }

  // Unused seats copy the last chain's value, and always rest.
  template <class T>
  std::vector<const T*> of_each_seat(const T& (Chain::*part)() const) const {
    std::vector<const T*> parts;
    for (int seat = 0; seat < density_.seats(); ++seat)
      parts.push_back(&(chain(std::min(seat, count_ - 1)).*part)());
    return parts;
  }

  // Each team of host threads calls `make_worker` once, and then calls that worker for one seat
  // after another.
  template <class MakeWorker>
  void share_seats(const MakeWorker& make_worker) const {
    std::atomic<int> next = 0;
    runtime::parallel_in_teams(workers_for(target_, count_), target_.threads(), [&](int) {
      const runtime::FlushDenormals flush;
      try {
        auto worker = make_worker();
        for (int seat = next++; seat < count_; seat = next++) worker(seat);
      } catch (...) {
        next = count_;
        throw;
      }
    });
  }

  // Starts any new chains, and returns the random stream with which each chain continues.
  std::vector<std::uint64_t> start() const {
    std::vector<std::uint64_t> streams(count_);
    const std::atomic<bool> never = false;
    share_seats([&] {
      return [&, density = Density(target_, never)](int seat) mutable {
        Random random(options_.seed, chain(seat).index(), -1);
        if (!chain(seat).has_started()) chain(seat).start(density, random);
        streams[seat] = random.stream();
      };
    });
    return streams;
  }

  // Any chain's warm-up, or null. All chains that are warming up are in the same regime.
  Warmup* any_warmup() const {
    for (int seat = 0; seat < count_; ++seat) {
      if (Warmup* const own = chain(seat).warmup()) return own;
    }
    return nullptr;
  }

  // Runs one regime of the warm-up. Outside a window only its last point is logged, unless the
  // warm-up is kept.
  void warm_up(Batch& batch, Warmup& any) {
    const rules::Regime regime = any.regime();
    const bool in_window = any.window() != nullptr;
    for (int seat = 0; seat < count_; ++seat) {
      const Warmup* const own = chain(seat).warmup();
      if (own == nullptr) continue;
      batch.courses[seat].until = regime.end;
      batch.courses[seat].tuning = own->tuning;
      batch.courses[seat].wants_search = own->wants_search;
    }
    totals_.warming_up = true;
    run_leg(batch, {.regime = regime,
                    .origin = regime.end,
                    .thin = in_window || table_.warmup ? 1 : regime.end + 1,
                    .logs_gradient = in_window && target_.has_gradient(),
                    .tunes = true});
    share_seats([&] {
      return [&](int seat) {
        graph::check_interrupt();
        if (chain(seat).warmup()) chain(seat).complete_regime(batch.courses[seat].tuning);
      };
    });
  }

  void draw(Batch& batch) {
    for (int seat = 0; seat < count_; ++seat) {
      rules::Course& course = batch.courses[seat];
      course.iterations = chain(seat).iterations();
      course.until = course.iterations + chain(seat).iterations_for(table_.missing(first_ + seat));
      course.tuning = rules::tuning_from(chain(seat).step_size(), 0);
    }
    totals_.warming_up = false;
    run_leg(batch, {.regime = {.max_depth = options_.max_tree_depth,
                               .max_halvings = options_.max_halvings.value_or(0)},
                    .origin = options_.warmup,
                    .thin = options_.thin});
  }

  // A round ends after about 100 GB of memory traffic or its equivalent, so that progress can be
  // shown. The rates of exchange are estimates.
  std::int64_t most_iterations_of_a_round() const {
    constexpr double kBytes = 1e11, kFlopsOfAByte = 16, kBytesOfALaunch = 5e6, kFewest = 2,
                     kMost = 256;
    const runtime::Work work = density_.work();
    const double tick = static_cast<double>(work.bytes) +
                        static_cast<double>(work.product_flops) / kFlopsOfAByte +
                        kBytesOfALaunch * static_cast<double>(work.launches + 1);
    return static_cast<std::int64_t>(std::clamp(kBytes / (tick * pace_), kFewest, kMost));
  }

  rules::Leg completed(rules::Leg leg) const {
    constexpr std::int64_t kMostLogBytes = std::int64_t{32} << 20, kDoubleBytes = sizeof(double);
    leg.seed = options_.seed;
    leg.transition = options_.kernel == Kernel::Nuts  ? rules::kInNuts
                     : options_.kernel == Kernel::Hmc ? rules::kInHmc
                                                      : rules::kWalking;
    leg.mean_steps = options_.steps;
    leg.jitter = options_.jitter;
    leg.is_two_stage = options_.integrator == Integrator::TwoStage;
    leg.row_length = kStatisticsLength + target_.size() * (leg.logs_gradient ? 2 : 1);
    const std::int64_t wanted = 2 * most_iterations_of_a_round() / leg.thin;
    const std::int64_t fitting = std::min(kMostLogBytes, density_.most_log_bytes()) /
                                 (density_.seats() * leg.row_length * kDoubleBytes);
    leg.rows = std::max(kFewestLogRows, std::min(wanted, fitting));
    return leg;
  }

  // Runs each chain up to its course's `until`. A chain whose log is full rests until the next
  // round.
  void run_leg(Batch& batch, const rules::Leg& given) {
    const rules::Leg leg = completed(given);
    batch.begin(leg, of_each_seat(&Chain::metric));
    Pacing pacing(batch.courses,
                  std::min(most_iterations_of_a_round(), leg.rows * leg.thin * 3 / 4), pace_);
    for (;;) {
      const std::int64_t ticks = pacing.next_round(batch.courses);
      for (rules::Course& course : batch.courses) {
        course.logged = course.ticks = course.divergences = 0;
        const bool has_more = course.iterations < course.until || course.wants_search;
        if (course.doing == rules::kResting && has_more) course.doing = rules::kArriving;
      }
      if (ticks == 0) break;
      // The extra tick evaluates the point at which a chain was resting.
      run_round(batch, leg, ticks + 1);
    }
    pace_ = pacing.pace(batch.courses);
  }

  void run_round(Batch& batch, const rules::Leg& leg, std::int64_t ticks) {
    for (const rules::Course& course : batch.courses) counted_ -= course.iterations;
    batch.send();
    try {
      for (std::int64_t i = 0; i < ticks; ++i) {
        batch.tick();
        report();
      }
    } catch (const Error&) {
      throw;
    } catch (...) {
      // An interrupt keeps the draws that have been made.
      collect(batch, leg);
      throw;
    }
    collect(batch, leg);
  }

  void collect(Batch& batch, const rules::Leg& leg) {
    batch.fetch();
    for (int seat = 0; seat < count_; ++seat) {
      const rules::Course& course = batch.courses[seat];
      if (course.doing == rules::kLost) chain(seat).refuse_position();
      counted_ += course.iterations;
      if (!leg.tunes) totals_.divergences += course.divergences;
    }
    totals_.iterations = counted_;
    if (!leg.tunes) note_non_finite_gradients(batch);
    share_seats([&] {
      return [&, keep = Runner(target_.keep())](int seat) mutable {
        leg.tunes ? take_points(batch, seat, keep) : take_draws(batch, seat, keep);
      };
    });
  }

  void note_non_finite_gradients(Batch& batch) const {
    const std::vector<std::optional<std::int64_t>> found = batch.non_finite_coordinates();
    for (int seat = 0; seat < count_; ++seat) {
      if (found[seat]) chain(seat).non_finite_coordinate = found[seat];
    }
  }

  void take_points(const Batch& batch, int seat, Runner& keep) const {
    for (std::int64_t row = 0; row < batch.courses[seat].logged; ++row) {
      const double* const position = batch.logged(seat, row) + kStatisticsLength;
      if (MetricWindow* const window = chain(seat).warmup()->window())
        window->add(position, position + target_.size());
      if (table_.warmup) record(*table_.warmup, seat, batch.logged(seat, row), keep);
      chain(seat).reach(batch.courses[seat].iterations, position);
    }
  }

  // The chain advances with each stored draw, so that an interrupt leaves it at the last one.
  void take_draws(const Batch& batch, int seat, Runner& keep) const {
    for (std::int64_t row = 0; row < batch.courses[seat].logged; ++row) {
      const double* const position = batch.logged(seat, row) + kStatisticsLength;
      record(table_, seat, batch.logged(seat, row), keep);
      chain(seat).reach(chain(seat).iterations() + chain(seat).iterations_for(1), position);
    }
  }

  void record(DrawTable& table, int seat, const double* logged, Runner& keep) const {
    std::vector<std::byte*> kept(target_.kept().size());
    Statistics statistics;
    std::memcpy(&statistics, logged, sizeof statistics);
    table.locate_row(first_ + seat, kept);
    keep(logged + kStatisticsLength, kept);
    table.finish_row(first_ + seat, statistics);
  }

  void report() {
    if (!progress_ || Clock::now() - last_report_ < kReportPeriod) return;
    last_report_ = Clock::now();
    progress_(totals_);
  }

  const Target& target_;
  const BatchedDensity& density_;
  const Options& options_;
  std::deque<Chain>& chains_;
  DrawTable& table_;
  const ProgressFunction& progress_;
  // The chains of the current batch.
  int first_ = 0, count_ = 0;
  // The ticks of an iteration, as last seen.
  double pace_;
  std::int64_t counted_ = 0;
  Progress totals_;
  Clock::time_point last_report_ = Clock::now();
};

}  // namespace

std::exception_ptr run_together(const Target& target, const BatchedDensity& density,
                                const Options& options, std::deque<Chain>& chains, DrawTable& table,
                                const ProgressFunction& progress) {
  const ProfileSpan span(steppe::Phase::Compute, runtime::profiler::kSampler);
  try {
    graph::run_unlocked([&] { Rounds(target, density, options, chains, table, progress).run(); });
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (...) {
    return std::current_exception();
  }
  return nullptr;
}

}  // namespace steppe::mcmc
