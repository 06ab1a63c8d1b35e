// Chooses the number of ticks in each round. Too few cost an extra wait, and too many are wasted on
// chains that have finished. It uses counts alone, and has no effect on the draws.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "mcmc/on_gpu/course.h"

namespace steppe::mcmc {

class Pacing {
 public:
  // A round aims at no more than `most` iterations. `guess` is the expected ticks of an iteration.
  Pacing(std::span<const rules::Course> courses, std::int64_t most, double guess)
      : most_(static_cast<double>(most)), guess_(guess), ticks_(courses.size()) {
    for (const rules::Course& course : courses) first_.push_back(course.iterations);
  }

  // Call it before each round, while the courses still hold the last round's ticks. Returns 0 if no
  // round is needed.
  std::int64_t next_round(std::span<const rules::Course> courses) {
    double wanted = 0;
    for (std::size_t seat = 0; seat < courses.size(); ++seat) {
      const rules::Course& course = courses[seat];
      ticks_[seat] += static_cast<double>(course.ticks);
      const auto left = static_cast<double>(course.until - course.iterations + course.wants_search);
      const auto done = static_cast<double>(course.iterations - first_[seat]);
      // A chain's pace is uncertain until it has made many iterations, so the first rounds are
      // short.
      const double aim = std::min({left, std::max(kFew, 0.75 * left), kFew * (1 + done), most_});
      const double pace = is_first_ ? guess_ : ticks_[seat] / std::max(done, 1.0);
      wanted = std::max(wanted, aim * pace);
    }
    is_first_ = false;
    return static_cast<std::int64_t>(std::ceil(wanted));
  }

  // The mean ticks of an iteration so far.
  double pace(std::span<const rules::Course> courses) const {
    double ticks = 0, done = 0;
    for (std::size_t seat = 0; seat < courses.size(); ++seat) {
      ticks += ticks_[seat];
      done += static_cast<double>(courses[seat].iterations - first_[seat]);
    }
    return done > 0 ? ticks / done : guess_;
  }

 private:
  static constexpr double kFew = 3;

  double most_, guess_;
  bool is_first_ = true;
  std::vector<double> ticks_;
  std::vector<std::int64_t> first_;
};

}  // namespace steppe::mcmc
