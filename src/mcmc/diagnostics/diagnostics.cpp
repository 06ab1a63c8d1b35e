#include "steppe/diagnostics.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "mcmc/diagnostics/columns.h"
#include "mcmc/diagnostics/half_chains.h"
#include "mcmc/diagnostics/ranks.h"

namespace steppe::mcmc {
namespace diagnostics {
namespace {

constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

// The parts of a Summary that can be asked for.
enum Part : std::uint8_t {
  kQuantiles = 1,
  kMeanError = 2,
  kSdError = 4,
  kBulk = 8,
  kTail = 16,
  kRhat = 32,
  kAll = 63,
};

bool has_enough_draws(const Columns& columns) { return columns.draws() >= 4; }

HalfChains half_chains_of(const Columns& columns) {
  return {2 * columns.chains(), columns.draws() / 2};
}

// Summarises one quantity after another.
class Summariser {
 public:
  Summariser(const Columns& columns, const std::vector<double>& scores, int parts)
      : count_(columns.chains() * columns.draws()),
        parts_(has_enough_draws(columns) ? parts : parts & kQuantiles),
        scores_(&scores),
        halves_(half_chains_of(columns)),
        squares_(count_) {}

  void operator()(const double* column, Summary& out) {
    const auto count = static_cast<double>(count_);
    const double mean = total(column, count_) / count;
    if (!std::isfinite(mean)) return;
    for (std::int64_t i = 0; i < count_; ++i) squares_[i] = (column[i] - mean) * (column[i] - mean);
    const double variance = total(squares_.data(), count_) / count;
    out.mean = mean;
    out.sd = std::sqrt(variance * count / (count - 1));
    if (wants(kMeanError)) out.mcse_mean = out.sd / std::sqrt(ess_of(column));
    if (wants(kSdError)) {
      // The error of the variance, carried through the square root.
      const double fourth = inner_product(squares_.data(), squares_.data(), count_) / count;
      const double spread = std::max(fourth - variance * variance, 0.0) / ess_of(squares_.data());
      out.mcse_sd = variance == 0 ? 0 : std::sqrt(spread / variance) / 2;
    }
    if (wants(kQuantiles | kBulk | kTail | kRhat)) add_ranks(column, out);
  }

 private:
  bool wants(int parts) const { return (parts_ & parts) != 0; }

  void add_ranks(const double* column, Summary& out) {
    ranks_.sort(column, count_);
    out.q5 = ranks_.quantile(0.05);
    out.median = ranks_.quantile(0.5);
    out.q95 = ranks_.quantile(0.95);
    if (wants(kTail))
      out.ess_tail = std::min(ess_below(column, out.q5), ess_below(column, out.q95));
    if (!wants(kBulk | kRhat)) return;
    ranks_.write_scores(*scores_, halves_.values());
    halves_.centre();
    if (wants(kBulk)) out.ess_bulk = halves_.ess();
    if (!wants(kRhat)) return;
    const double bulk = halves_.rhat();
    ranks_.write_folded_scores(*scores_, halves_.values());
    halves_.centre();
    out.rhat = std::max(bulk, halves_.rhat());
  }

  double ess_of(const double* series) {
    std::copy_n(series, halves_.values().size(), halves_.values().begin());
    halves_.centre();
    return halves_.ess();
  }

  double ess_below(const double* column, double level) {
    std::transform(column, column + halves_.values().size(), halves_.values().begin(),
                   [=](double value) { return value <= level ? 1.0 : 0.0; });
    halves_.centre();
    return halves_.ess();
  }

  std::int64_t count_;
  int parts_;
  const std::vector<double>* scores_;
  HalfChains halves_;
  Ranks ranks_;
  std::vector<double> squares_;
};

std::vector<Summary> summaries(const char* caller, const ArrayView& draws, int parts) {
  const Columns columns(caller, draws);
  const bool ranked = (parts & (kBulk | kRhat)) != 0;
  const std::vector<double> scores =
      normal_scores(ranked ? columns.chains() * (columns.draws() / 2 * 2) : 0);
  std::vector<Summary> results(
      columns.quantities(), {kUnknown, kUnknown, kUnknown, kUnknown, kUnknown, kUnknown, kUnknown,
                             kUnknown, kUnknown, kUnknown});
  columns.visit([&] {
    return [&, summarise = Summariser(columns, scores, parts)](std::int64_t quantity,
                                                               const double* column) mutable {
      summarise(column, results[quantity]);
    };
  });
  return results;
}

std::vector<double> one_part(const char* caller, const ArrayView& draws, Part part,
                             double Summary::*field) {
  std::vector<double> values;
  for (const Summary& summary : summaries(caller, draws, part)) values.push_back(summary.*field);
  return values;
}

}  // namespace
}  // namespace diagnostics

using namespace diagnostics;

std::vector<double> rhat(const ArrayView& draws) {
  return one_part("rhat", draws, kRhat, &Summary::rhat);
}

std::vector<double> ess_bulk(const ArrayView& draws) {
  return one_part("ess_bulk", draws, kBulk, &Summary::ess_bulk);
}

std::vector<double> ess_tail(const ArrayView& draws) {
  return one_part("ess_tail", draws, kTail, &Summary::ess_tail);
}

std::vector<double> mcse_mean(const ArrayView& draws) {
  return one_part("mcse_mean", draws, kMeanError, &Summary::mcse_mean);
}

std::vector<double> mcse_sd(const ArrayView& draws) {
  return one_part("mcse_sd", draws, kSdError, &Summary::mcse_sd);
}

std::vector<Summary> summarize(const ArrayView& draws) {
  return summaries("summarize", draws, kAll);
}

std::vector<Mixing> quick_mixing(const ArrayView& draws) {
  const Columns columns("quick_mixing", draws);
  std::vector<Mixing> results(columns.quantities(), {kUnknown, kUnknown});
  if (!has_enough_draws(columns)) return results;
  columns.visit([&] {
    return
        [&, halves = half_chains_of(columns)](std::int64_t quantity, const double* column) mutable {
          if (!std::isfinite(total(column, columns.chains() * columns.draws()))) return;
          std::copy_n(column, halves.values().size(), halves.values().begin());
          halves.centre();
          results[quantity] = {halves.rhat(), halves.ess()};
        };
  });
  return results;
}

}  // namespace steppe::mcmc
