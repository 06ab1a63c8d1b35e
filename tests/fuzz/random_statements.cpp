// Compares random sequences of statements with a reference that runs each of them at once.
//
// They assign, hold, drop and read values, call traced functions, take gradients, use bad indices,
// throw, and are interrupted. All arithmetic is exact, so values must be equal and errors must come
// from the same statements. Each sequence ends in a loop, whose memory must not grow.
#include <iostream>
#include <span>

#include "seeds.h"
#include "statements/sequence.h"

int main(int count, char** words) {
  using namespace steppe::testing;
  const auto seeds = parse_seeds(std::span(words, count).subspan(1));
  if (!seeds) {
    std::cerr << "usage: " << words[0] << " [--first SEED] [--count N] | --replay SEED\n";
    return 2;
  }
  Events events;
  const auto [done, faults] = run_seeds(words[0], *seeds, [&](auto seed, std::ostream* log) {
    return run_sequence(seed, events, log);
  });
  for (const auto& [event, times] : events) std::cout << times << " " << event << "\n";
  std::cout << done << " sequences, " << faults << " with a fault\n";
  return faults == 0 ? 0 : 1;
}
