// Random statements, each with a reference that carries it out at once.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "statements/expression.h"
#include "steppe/function.h"

namespace steppe::testing {

// What the user's own code throws.
struct Thrown {};

enum class Outcome : std::uint8_t { Done, BadIndex, Thrown };

struct Statement {
  enum class Kind : std::uint8_t {
    Assign,
    Hold,
    Read,
    // Adds the gradient of a sum of products to a variable, and holds the sum.
    TapeStep,
    // A traced function of `value`, whose body is `parts`. Its result is held.
    Call,
    // `atomically` on `parts`.
    Group,
    Throw,
  };

  static Statement draw(Random& random, int bad_percent);

  // Gives the value that a Read has read.
  Expected run(EngineState& state) const;
  // Sets `read` for a Read. Unless the outcome is Done, the variables stay as they were.
  Outcome expect(ExpectedState& state, Expected& read) const;
  // Whether the statement always makes a cut, so that pending values cannot pile up.
  bool always_cuts() const;
  std::string text() const;

  Kind kind = Kind::Read;
  int variable = 0;
  int slot = 0;
  Expression value;
  std::vector<Statement> parts;
  // Made at a Call's first run.
  mutable TensorFunction traced;
};

}  // namespace steppe::testing
