#include "statements/statement.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "steppe/steppe.h"

namespace steppe::testing {
namespace {

using Kind = Statement::Kind;

enum class Place : std::uint8_t { Top, Group, Function };

Kind draw_kind(Random& random, Place place, int nesting) {
  const std::int64_t roll = draw(random, 0, 99);
  if (place == Place::Function || roll < 35) return Kind::Assign;
  if (roll < 50) return Kind::Read;
  if (roll < 58) return Kind::TapeStep;
  if (roll < 66) return Kind::Call;
  if (roll < 74 && nesting < 2) return Kind::Group;
  return place == Place::Group && roll >= 90 ? Kind::Throw : Kind::Hold;
}

Statement draw_statement(Random& random, int bad_percent, Place place, int nesting) {
  Statement made;
  made.kind = draw_kind(random, place, nesting);
  made.variable = static_cast<int>(draw(random, 0, kVariables - 1));
  made.slot = static_cast<int>(draw(random, 0, kHeld - 1));
  const int depth = static_cast<int>(draw(random, 0, made.kind == Kind::Read ? 1 : 2));
  made.value = Expression::draw(random, depth, bad_percent);
  if (made.kind != Kind::Call && made.kind != Kind::Group) return made;
  const Place inner = made.kind == Kind::Call ? Place::Function : Place::Group;
  for (std::int64_t i = draw(random, inner == Place::Group ? 1 : 0, 3); i > 0; --i) {
    Statement part = draw_statement(random, bad_percent, inner, nesting + 1);
    // A compiled function leaves out a value that is overwritten unread, and with it its error.
    const auto is_overwritten = [&](const Statement& other) {
      return other.variable == part.variable;
    };
    if (inner == Place::Group || std::ranges::none_of(made.parts, is_overwritten))
      made.parts.push_back(std::move(part));
  }
  return made;
}

}  // namespace

Statement Statement::draw(Random& random, int bad_percent) {
  return draw_statement(random, bad_percent, Place::Top, 0);
}

Expected Statement::run(EngineState& state) const {
  const Variable& target = state.variables[variable];
  switch (kind) {
    case Kind::Assign: target.assign(value.record(state)); break;
    case Kind::Hold: state.held[slot] = value.record(state); break;
    case Kind::Read: return value.record(state).to_vector<float>();
    case Kind::TapeStep: {
      GradientTape tape;
      tape.start();
      const Tensor loss = sum(target * stop_gradient(value.record(state)));
      tape.stop();
      target.assign(wrapped(target + tape.gradient({loss}, {target})[0]));
      state.held[slot] = broadcast_to(wrapped(loss), {kLength});
      break;
    }
    case Kind::Call: {
      // In the body, every held value stands for the argument.
      const auto body = [this, variables = state.variables](const Tensors& arguments) {
        EngineState inner{variables, Tensors(kHeld, arguments[0])};
        for (const Statement& part : parts) part.run(inner);
        return Tensors{wrapped(arguments[0] + variables[variable])};
      };
      if (!traced) traced = function(body);
      state.held[slot] = traced({value.record(state)})[0];
      break;
    }
    case Kind::Group: {
      // A group that fails has run an unknown share of its parts, so it holds values only if whole.
      EngineState inner = state;
      atomically([&] {
        for (const Statement& part : parts) part.run(inner);
      });
      state.held = std::move(inner.held);
      break;
    }
    case Kind::Throw: throw Thrown();
  }
  return {};
}

Outcome Statement::expect(ExpectedState& state, Expected& read) const {
  if (kind == Kind::Throw) return Outcome::Thrown;
  const Expected x = value.expect(state);
  if (!x && kind != Kind::Hold && kind != Kind::Group) return Outcome::BadIndex;
  ExpectedState after = state;
  if (kind == Kind::Call) after.held.fill(x);
  for (const Statement& part : parts) {
    Expected unused;
    if (const Outcome outcome = part.expect(after, unused); outcome != Outcome::Done)
      return outcome;
  }
  const Numbers given = x.value_or(Numbers(kLength));
  const Numbers old = after.variables[variable].value_or(Numbers(kLength));
  Numbers total(kLength);
  for (int i = 0; i < kLength; ++i) total[i] = std::fmod(old[i] + given[i], float{kLength});
  if (kind == Kind::Assign) after.variables[variable] = x;
  if (kind == Kind::Hold) after.held[slot] = x;
  if (kind == Kind::Read) read = x;
  if (kind == Kind::TapeStep) {
    const float loss = std::inner_product(old.begin(), old.end(), given.begin(), 0.F);
    after.held[slot] = Numbers(kLength, std::fmod(loss, float{kLength}));
    after.variables[variable] = total;
  }
  if (kind == Kind::Call) {
    after.held = state.held;
    after.held[slot] = total;
  }
  state = after;
  return Outcome::Done;
}

bool Statement::always_cuts() const {
  const bool reads_work = kind == Kind::Read && value.kind == Expression::Kind::Add;
  return reads_work || kind == Kind::TapeStep || kind == Kind::Call;
}

std::string Statement::text() const {
  const std::string target = "v" + std::to_string(variable);
  const std::string holder = "h" + std::to_string(slot);
  std::string body;
  for (const Statement& part : parts) body += " " + part.text() + ";";
  switch (kind) {
    case Kind::Assign: return target + ".assign(" + value.text() + ")";
    case Kind::Hold: return holder + " = " + value.text();
    case Kind::Read: return "read " + value.text();
    case Kind::TapeStep: return holder + " = tape_step(" + target + ", " + value.text() + ")";
    case Kind::Call:
      return holder + " = function(h = " + value.text() + ") {" + body + " h + " + target + " }";
    case Kind::Group: return "atomically {" + body + " }";
    case Kind::Throw: return "throw";
  }
  return {};
}

}  // namespace steppe::testing
