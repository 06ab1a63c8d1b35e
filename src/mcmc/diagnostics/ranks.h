// The order of one quantity's draws, and their ranks as normal scores.
#pragma once

#include <cstdint>
#include <vector>

namespace steppe::mcmc::diagnostics {

// The normal score of every rank among `count` values. Values that tie for the ranks i to j use
// entry i + j.
std::vector<double> normal_scores(std::int64_t count);

// Its buffers are reused from one quantity to the next.
class Ranks {
 public:
  // There must be at least one value, and all must be finite.
  void sort(const double* values, std::int64_t count);

  // Interpolates between the sorted values, as NumPy does by default.
  double quantile(double share) const;

  // These rank only the first `out.size()` values. `scores` must have been made for that count.
  void write_scores(const std::vector<double>& scores, std::vector<double>& out);
  // The scores of the values' distances from their median.
  void write_folded_scores(const std::vector<double>& scores, std::vector<double>& out);

 private:
  struct Entry {
    double value;
    std::int64_t position;
  };

  // The sorted entries of the first `count` values.
  const std::vector<Entry>& sorted_among(std::size_t count);
  static void write(const std::vector<Entry>& ascending, const std::vector<double>& scores,
                    std::vector<double>& out);

  std::vector<Entry> sorted_;
  std::vector<Entry> kept_;
  std::vector<Entry> folded_;
  std::vector<std::int64_t> buckets_;
  std::vector<std::int64_t> ends_;
};

}  // namespace steppe::mcmc::diagnostics
