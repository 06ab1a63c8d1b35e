#include "statements/expression.h"

#include <numeric>

#include "steppe/steppe.h"

namespace steppe::testing {
namespace {

using Kind = Expression::Kind;

constexpr const char* kNames[] = {
    "v",     "h",    "array",    "constant", "flip", "sum",           "product",
    "slice", "loop", "gradient", "take",     "add",  "take_by_value", "take_by_product",
    "branch"};

template <class Fn>
Numbers tabulate(const Fn& element) {
  Numbers numbers(kLength);
  for (int i = 0; i < kLength; ++i)
    numbers[i] = static_cast<float>(static_cast<int>(element(i)) % kLength);
  return numbers;
}

Numbers array_number(int number) {
  return tabulate([&](int i) { return i * (2 * number + 1) + number; });
}

// Multiplying by it gives running sums.
Tensor upper_triangle() {
  Numbers ones(std::size_t{kLength} * kLength);
  for (int i = 0; i < kLength * kLength; ++i) ones[i] = i / kLength <= i % kLength ? 1 : 0;
  return Tensor::from_vector(ones, {kLength, kLength});
}

Numbers running_sums(const Numbers& x) {
  return tabulate([&](int i) { return std::accumulate(x.begin(), x.begin() + i + 1, 0.F); });
}

Numbers taken(const Numbers& x, const Numbers& indices) {
  return tabulate([&](int i) { return x[static_cast<int>(indices[i])]; });
}

Tensor take_by(const Tensor& x, const Tensor& indices, bool is_bad) {
  return take(x, astype(is_bad ? indices + kLength : indices, DType::Int32), 0);
}

}  // namespace

Tensor wrapped(const Tensor& x) { return x - floor(x / kLength) * kLength; }

Expression Expression::draw(Random& random, int depth, int bad_percent) {
  const auto between = [&](Kind first, Kind last) {
    return static_cast<Kind>(
        testing::draw(random, static_cast<int>(first), static_cast<int>(last)));
  };
  const auto chance = [&](int percent) { return testing::draw(random, 0, 99) < percent; };
  Expression made;
  made.number = static_cast<int>(testing::draw(random, 0, kLength - 1));
  if (depth == 0 || chance(20)) {
    made.kind = between(Kind::Variable, chance(70) ? Kind::Held : Kind::Constant);
    if (made.kind == Kind::Variable) made.number %= kVariables;
    if (made.kind == Kind::Held) made.number %= kHeld;
    return made;
  }
  made.kind = chance(35) ? Kind::Add : between(Kind::Flip, Kind::Branch);
  made.is_bad = made.kind >= Kind::TakeByArray && made.kind != Kind::Add && chance(bad_percent);
  for (int i = made.kind >= Kind::Add ? 2 : 1; i > 0; --i)
    made.operands.push_back(draw(random, depth - 1, bad_percent));
  return made;
}

Tensor Expression::record(const EngineState& state) const {
  const Tensor a = !operands.empty() ? operands[0].record(state) : Tensor();
  const Tensor b = operands.size() > 1 ? operands[1].record(state) : Tensor();
  switch (kind) {
    case Kind::Variable: return state.variables[number];
    case Kind::Held: return state.held[number];
    case Kind::Array: return floats(array_number(number));
    case Kind::Constant: return broadcast_to(Tensor::scalar(static_cast<float>(number)), {kLength});
    case Kind::Flip: return flip(a);
    case Kind::Sum: return broadcast_to(wrapped(sum(a)), {kLength});
    case Kind::Product: return wrapped(matmul(a, upper_triangle()));
    case Kind::SliceOfTiles: return slice(tile(a, {4}), {number}, {kLength});
    case Kind::Loop: {
      const auto body = [&](const Tensors& carry, const Tensors&) {
        return ScanResult{{wrapped(flip(carry[0]) + a)}};
      };
      return scan(body, {a}, {}, {.length = 2}).carry[0];
    }
    case Kind::Gradient:
      return wrapped(grad([](const Tensors& x) { return sum(x[0] * x[0]); })({a})[0]);
    case Kind::TakeByArray: return take_by(a, floats(array_number(number)), is_bad);
    case Kind::Add: return wrapped(a + b);
    case Kind::TakeByValue: return take_by(a, b, is_bad);
    case Kind::TakeByProduct: return take_by(a, wrapped(matmul(b, upper_triangle())), is_bad);
    case Kind::Branch:
      return cond(
          less(slice(b, {0}, {1}), kLength / 2), [&] { return Tensors{take_by(a, b, is_bad)}; },
          [&] { return Tensors{flip(a)}; })[0];
  }
  return {};
}

Expected Expression::expect(const ExpectedState& state) const {
  std::array<Numbers, 2> values;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Expected value = operands[i].expect(state);
    if (!value) return {};
    values[i] = *value;
  }
  const Numbers& a = values[0];
  const Numbers& b = values[1];
  const auto flipped = [&](int i) { return a[kLength - 1 - i]; };
  if (kind == Kind::Branch && b[0] >= kLength / 2.0) return tabulate(flipped);
  if (is_bad) return {};
  switch (kind) {
    case Kind::Variable: return state.variables[number];
    case Kind::Held: return state.held[number];
    case Kind::Array: return array_number(number);
    case Kind::Constant: return tabulate([&](int) { return number; });
    case Kind::Flip: return tabulate(flipped);
    case Kind::Sum: return tabulate([&](int) { return running_sums(a).back(); });
    case Kind::Product: return running_sums(a);
    case Kind::SliceOfTiles: return tabulate([&](int i) { return a[(i + number) % kLength]; });
    case Kind::Loop: return tabulate([&](int i) { return 2 * a[i] + flipped(i); });
    case Kind::Gradient: return tabulate([&](int i) { return 2 * a[i]; });
    case Kind::TakeByArray: return taken(a, array_number(number));
    case Kind::Add: return tabulate([&](int i) { return a[i] + b[i]; });
    case Kind::TakeByValue:
    case Kind::Branch: return taken(a, b);
    case Kind::TakeByProduct: return taken(a, running_sums(b));
  }
  return {};
}

std::string Expression::text() const {
  std::string text = std::string(is_bad ? "bad_" : "") + kNames[static_cast<int>(kind)];
  if (operands.empty()) return text + std::to_string(number);
  return text + "(" + operands[0].text() + (operands.size() > 1 ? ", " + operands[1].text() : "") +
         ")";
}

}  // namespace steppe::testing
