#include "mcmc/diagnostics/ranks.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "graph/numerics/special.h"

namespace steppe::mcmc::diagnostics {
namespace {

// A rough middle and spread, from a few values that are spaced evenly along the chains.
std::pair<double, double> middle_and_spread(const double* values, std::int64_t count) {
  constexpr int kProbes = 15;
  std::array<double, kProbes> probes{};
  for (int i = 0; i < kProbes; ++i) probes[i] = values[count * i / kProbes];
  std::sort(probes.begin(), probes.end());
  const double spread = probes[kProbes - 3] - probes[2];
  return {probes[kProbes / 2], spread > 0 && std::isfinite(spread) ? spread / 2 : 1};
}

}  // namespace

std::vector<double> normal_scores(std::int64_t count) {
  std::vector<double> scores(std::max<std::int64_t>(2 * count - 1, 0));
  for (std::int64_t i = 0; i < count; ++i) {
    // Blom's offsets. The scores are symmetric about the middle.
    const double share =
        (0.5 * static_cast<double>(i) + 0.625) / (static_cast<double>(count) + 0.25);
    scores[i] = std::numbers::sqrt2 * graph::numerics::erfinv(2 * share - 1);
    scores[2 * count - 2 - i] = -scores[i];
  }
  return scores;
}

// A bucket sort. Draws come from a smooth density, so a rough guess at their distribution function
// puts one or two in each bucket. That is several times faster than a comparison sort. An insertion
// sort finishes the work.
void Ranks::sort(const double* values, std::int64_t count) {
  const auto [middle, spread] = middle_and_spread(values, count);
  const std::int64_t half = count;
  buckets_.resize(count);
  ends_.assign(2 * half + 2, 0);
  for (std::int64_t i = 0; i < count; ++i) {
    const double offset = values[i] - middle;
    const double reach = 1 - spread / (spread + std::abs(offset));
    buckets_[i] =
        half + static_cast<std::int64_t>(std::copysign(reach, offset) * static_cast<double>(half));
    ++ends_[buckets_[i] + 1];
  }
  const std::int64_t fullest = *std::max_element(ends_.begin(), ends_.end());
  std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());
  sorted_.resize(count);
  for (std::int64_t i = 0; i < count; ++i) sorted_[ends_[buckets_[i]]++] = {values[i], i};

  constexpr std::int64_t kMaxInserted = 32;
  if (fullest > kMaxInserted) {
    std::int64_t begin = 0;
    for (const std::int64_t end : ends_) {
      if (end - begin > kMaxInserted) {
        std::sort(sorted_.begin() + begin, sorted_.begin() + end,
                  [](const Entry& a, const Entry& b) { return a.value < b.value; });
      }
      begin = end;
    }
  }
  for (std::int64_t i = 1; i < count; ++i) {
    const Entry entry = sorted_[i];
    std::int64_t place = i;
    for (; place > 0 && entry.value < sorted_[place - 1].value; --place) {
      sorted_[place] = sorted_[place - 1];
    }
    sorted_[place] = entry;
  }
}

double Ranks::quantile(double share) const {
  const double place = share * static_cast<double>(sorted_.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  const std::size_t above = std::min(below + 1, sorted_.size() - 1);
  return std::lerp(sorted_[below].value, sorted_[above].value, place - static_cast<double>(below));
}

void Ranks::write_scores(const std::vector<double>& scores, std::vector<double>& out) {
  write(sorted_among(out.size()), scores, out);
}

void Ranks::write_folded_scores(const std::vector<double>& scores, std::vector<double>& out) {
  const std::vector<Entry>& entries = sorted_among(out.size());
  const std::size_t count = entries.size();
  const double median = (entries[(count - 1) / 2].value + entries[count / 2].value) / 2;
  // The distances fall from both ends towards the median, so one merge sorts them.
  folded_.resize(count);
  for (std::size_t low = 0, high = count - 1, left = count; left-- > 0;) {
    const bool lower = median - entries[low].value > entries[high].value - median;
    const Entry& farthest = entries[lower ? low : high];
    folded_[left] = {std::abs(farthest.value - median), farthest.position};
    low += static_cast<std::size_t>(lower);
    high -= static_cast<std::size_t>(!lower);
  }
  write(folded_, scores, out);
}

const std::vector<Ranks::Entry>& Ranks::sorted_among(std::size_t count) {
  if (count == sorted_.size()) return sorted_;
  kept_ = sorted_;
  std::erase_if(kept_, [&](const Entry& entry) { return entry.position >= count; });
  return kept_;
}

void Ranks::write(const std::vector<Entry>& ascending, const std::vector<double>& scores,
                  std::vector<double>& out) {
  for (std::size_t first = 0, end = 0; first < ascending.size(); first = end) {
    ++end;
    while (end < ascending.size() && ascending[end].value == ascending[first].value) ++end;
    for (std::size_t i = first; i < end; ++i) out[ascending[i].position] = scores[first + end - 1];
  }
}

}  // namespace steppe::mcmc::diagnostics
