// Containers that stay small however long a run is.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace steppe::runtime::profiler {

// Keeps one value of every n, and doubles n when it is full. The one is chosen at random, so that
// the samples cannot fall in step with a period of the loop.
template <class T>
class Samples {
 public:
  void add(const T& value) {
    if (seen_++ == chosen_) values_.push_back(value);
    if (seen_ < stride_) return;
    if (values_.size() == kMost) thin();
    seen_ = 0;
    chosen_ = draw() % stride_;
  }
  const std::vector<T>& values() const { return values_; }

 private:
  static constexpr std::size_t kMost = 512;

  std::uint64_t draw() { return (state_ = state_ * 6364136223846793005 + 1) >> 33; }

  void thin() {
    for (std::size_t i = 0; i < kMost / 2; ++i) values_[i] = values_[2 * i + draw() % 2];
    values_.resize(kMost / 2);
    stride_ *= 2;
  }

  std::vector<T> values_;
  std::uint64_t stride_ = 1, seen_ = 0, chosen_ = 0, state_ = 1;
};

// Stands for all the names that a full table has no room for.
inline constexpr const char* kOthers = "(others)";

template <class T>
void sort_costliest_first(std::vector<T>& items) {
  std::stable_sort(items.begin(), items.end(),
                   [](const T& a, const T& b) { return a.seconds > b.seconds; });
}

}  // namespace steppe::runtime::profiler
