// How many ticks a round gets. Too few cost a wait, and too many run on chains that have arrived.
// It goes by counts alone, and has no effect on the draws.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "mcmc/card/course.h"

namespace steppe::mcmc {

class Pacing {
 public:
  // A round aims at `most` iterations at most. `guess` is the ticks of one.
  Pacing(std::span<const rules::Course> courses, std::int64_t most, double guess)
      : most_(static_cast<double>(most)), guess_(guess), ticks_(courses.size()) {
    for (const rules::Course& course : courses) first_.push_back(course.iterations);
  }

  // Before each round, with the ticks of the last still in the courses. 0 if none is needed.
  std::int64_t next_round(std::span<const rules::Course> courses) {
    double wanted = 0;
    for (std::size_t seat = 0; seat < courses.size(); ++seat) {
      const rules::Course& course = courses[seat];
      ticks_[seat] += static_cast<double>(course.ticks);
      const auto left = static_cast<double>(course.until - course.iterations + course.wants_search);
      const auto done = static_cast<double>(course.iterations - first_[seat]);
      // The fewer iterations a chain's pace is known from, the less is staked on it.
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
