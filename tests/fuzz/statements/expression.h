// Random expressions over a few variables and held values, each with a plain reference.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "steppe/variable.h"
#include "support/data.h"

namespace steppe::testing {

// Every value is a vector of this length, of whole numbers below it.
inline constexpr int kLength = 16;
inline constexpr int kVariables = 3;
inline constexpr int kHeld = 4;

using Numbers = std::vector<float>;
// Nothing for a value that depends on a bad index.
using Expected = std::optional<Numbers>;

struct EngineState {
  std::vector<Variable> variables;
  Tensors held;
};

struct ExpectedState {
  std::array<Expected, kVariables> variables;
  std::array<Expected, kHeld> held;
};

struct Expression {
  enum class Kind : std::uint8_t {
    Variable,
    Held,
    Array,
    Constant,
    Flip,
    Sum,
    Product,
    SliceOfTiles,
    Loop,
    Gradient,
    // Takes by indices that are an array, a computed value, or a value behind a product.
    TakeByArray,
    Add,
    TakeByValue,
    TakeByProduct,
    // Takes in a branch of a cond.
    Branch,
  };

  // Each of its lookups has a bad index with this chance, in percent.
  static Expression draw(Random& random, int depth, int bad_percent);

  Tensor record(const EngineState& state) const;
  Expected expect(const ExpectedState& state) const;
  std::string text() const;

  Kind kind = Kind::Constant;
  int number = 0;
  bool is_bad = false;
  std::vector<Expression> operands;
};

// The value modulo kLength.
Tensor wrapped(const Tensor& x);

}  // namespace steppe::testing
