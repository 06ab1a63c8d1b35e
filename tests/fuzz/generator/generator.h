// Records random ops. A seed gives the same ops under a trace and outside one.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <vector>

#include "graph/prim.h"
#include "graph/traverse.h"
#include "steppe/steppe.h"
#include "support/data.h"

namespace steppe::testing {

class Generator;
// A *move* is one random step in building a program. It makes a new value from `x` and others, or
// returns an empty Tensor if `x` does not suit it.
using Move = Tensor (*)(Generator&, const Tensor& x);

// What all parts of one program share. Programs differ widely in it, since a fault often needs
// much of one thing and none of another.
struct Theme {
  std::vector<Move> moves;
  // The dtype of layers and of most other floats. Weights may be wider.
  DType real = DType::Float32;
  DType weights = DType::Float32;
  std::int64_t rows = 1;
  std::int64_t max_width = 24;
  std::int64_t max_elements = 0;
  bool has_empty_shapes = false;
  bool has_other_dtypes = false;
  // With NaN, infinity and extreme integers in its inputs, and ops outside their domains.
  bool is_wild = false;
  bool has_bad_indices = false;
  // Long bodies of small values, which the CPU unrolls.
  bool has_small_loops = false;
};

// A program's variables, which hold most of its inputs. They last from step to step.
class Variables {
 public:
  // Only the first call with a key makes one.
  const Variable& at(std::uint64_t key, const std::function<graph::Array()>& initial);

 private:
  std::map<std::uint64_t, Variable> made_;
};

class Generator {
 public:
  Generator(const Theme& theme, Variables& variables, std::uint64_t seed, Tensors pool)
      : theme(theme), pool(std::move(pool)), variables_(variables), random_(seed) {}

  // A generator for the body of a loop or branch. Its pool has `given` and a few values of this
  // one's.
  Generator inner(std::uint64_t seed, const Tensors& given) const;
  // Makes that many moves, and adds their values to the *pool*, from which later moves draw
  // operands.
  void grow(std::int64_t moves);

  std::uint64_t new_seed() { return random_(); }
  std::int64_t number(std::int64_t first, std::int64_t last) { return draw(random_, first, last); }
  int axis_of(const Tensor& x) { return static_cast<int>(number(0, x.rank() - 1)); }
  bool one_in(std::int64_t count) { return number(1, count) == 1; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[number(0, std::ssize(choices) - 1)];
  }
  DType dtype();
  std::int64_t length();
  Shape shape(std::int64_t max_rank);

  Tensor any() { return pool[number(0, std::ssize(pool) - 1)]; }
  Tensor recent() { return one_in(4) ? any() : pool.back(); }
  Variable variable(const TensorSpec& spec);
  // A layer's weight, which another layer of that shape may share.
  Tensor weight(const Shape& shape);
  // Brings `x` to the spec by views, a cast and padding.
  Tensor fit(Tensor x, const TensorSpec& spec);
  // A value of that spec: one from the pool, a new variable, or a broadcast of a smaller value.
  Tensor operand(const TensorSpec& spec);
  // Random indices into an axis of `length`, which may be 0 only if there are no indices.
  Tensor indices(const Shape& shape, std::int64_t length);

  const Theme& theme;
  Tensors pool;
  // How many bodies, and how many tapes, lie around the ops.
  int depth = 0;
  int tapes = 0;
  // Sees each new value outside bodies.
  std::function<void(const Tensor&)> on_value;

 private:
  Tensor converted(const Tensor& x, DType dtype);

  Variables& variables_;
  Random random_;
};

// Random elements as the theme wants them: floats of about unit size, and small integers.
graph::Array themed_array(const Theme& theme, Random& random, const TensorSpec& spec);
// A float brought within [-1, 1], so that repeating a step does not overflow. Others stay.
Tensor bounded(const Tensor& x);

}  // namespace steppe::testing
