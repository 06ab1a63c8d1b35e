// Judges results by the reference interpreter's.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "trial/rounding.h"

namespace steppe::testing {

// How strictly elements were judged.
struct Strictness {
  std::int64_t elements = 0;
  // Those that equal the interpreter's.
  std::int64_t equal = 0;
  // Of the others, those that were allowed over a hundredth of their tensor's largest magnitude.
  std::int64_t loose = 0;
};

class Oracle {
 public:
  // The graph must outlive it.
  Oracle(const graph::Graph& graph, graph::Arrays arguments);

  // Whether the interpreter meets a bad index, and so has no results.
  bool expects_error() const { return !expected_; }
  // Whether it might, after other rounding.
  bool allows_error();

  // What is wrong with `found`, if anything. An element may lie twice as far from the
  // interpreter's as the furthest of the noisy runs does. More of those are made only as needed.
  std::optional<std::string> fault_in(const graph::Arrays& found);
  // For results with no fault.
  Strictness strictness(std::size_t result, const graph::Array& found) const;

 private:
  bool add_sample();

  const graph::Graph& graph_;
  graph::Arrays arguments_;
  std::optional<graph::Arrays> expected_;
  NoisyInterpreter noisy_;
  int samples_ = 0;
  bool has_sample_failed_ = false;
  // For each element of each result.
  std::vector<std::vector<double>> allowed_;
};

bool have_same_bits(const graph::Array& a, const graph::Array& b);

}  // namespace steppe::testing
