#include "statements/sequence.h"

#include <algorithm>
#include <stdexcept>

#include "graph/effects.h"
#include "graph/storage.h"
#include "graph/traverse.h"
#include "statements/statement.h"
#include "steppe/steppe.h"

namespace steppe::testing {
namespace {

struct Interrupt {};

// The host throws at the check that brings this to zero.
int checks_until_interrupt = 0;

void check_for_interrupt() {
  if (checks_until_interrupt > 0 && --checks_until_interrupt == 0) throw Interrupt();
}

void require(bool holds, const std::string& fault) {
  if (!holds) throw std::logic_error(fault);
}

Expected read_or_fail(const Tensor& x) {
  try {
    return x.to_vector<float>();
  } catch (const IndexError&) {
    return {};
  }
}

class Sequence {
 public:
  Sequence(std::uint64_t seed, Events& events, std::ostream* log)
      : random_(seed), events_(events), log_(log) {
    for (int i = 0; i < kVariables + kHeld; ++i) {
      const Expression first{.kind = Expression::Kind::Array, .number = i};
      if (i < kVariables) {
        engine_.variables.emplace_back(first.record(engine_));
        expected_.variables[i] = first.expect(expected_);
      } else {
        engine_.held.push_back(first.record(engine_));
        expected_.held[i - kVariables] = first.expect(expected_);
      }
    }
  }

  void run() {
    const int bad_percent = 20 * static_cast<int>(draw(random_, 0, 2));
    for (std::int64_t i = draw(random_, 5, 25); i > 0; --i)
      run(Statement::draw(random_, bad_percent), draw(random_, 0, 7) == 0);
    if (draw(random_, 0, 1) == 0) compare_all();
    run_loop(bad_percent / 4);
    compare_all();
  }

 private:
  void run(const Statement& statement, bool is_interrupted) {
    if (log_ != nullptr)
      *log_ << statement.text() << (is_interrupted ? "  # Ctrl-C" : "") << std::endl;
    ExpectedState after = expected_;
    Expected value;
    const Outcome wanted = statement.expect(after, value);
    Outcome found = Outcome::Done;
    checks_until_interrupt = is_interrupted ? static_cast<int>(draw(random_, 1, 6)) : 0;
    try {
      require(statement.run(engine_) == value || wanted != Outcome::Done, "a read is wrong");
    } catch (const IndexError&) {
      found = Outcome::BadIndex;
    } catch (const Thrown&) {
      // An index that only running can check is found as its group ends, which this one never did.
      found = wanted == Outcome::BadIndex ? wanted : Outcome::Thrown;
    } catch (const Interrupt&) {
      ++events_["interrupts"];
      return follow_interrupt(after);
    }
    checks_until_interrupt = 0;
    require(found == wanted, found == Outcome::Done ? "an error is missing" : "an error is astray");
    ++events_[found == Outcome::Done ? "statements that succeed" : "statements that fail"];
    expected_ = after;
  }

  // An interrupted statement has been applied whole or not at all.
  void follow_interrupt(const ExpectedState& after) {
    if (after.variables == expected_.variables) return;
    const auto found = read_variables();
    require(found == expected_.variables || found == after.variables, "a statement is half done");
    expected_.variables = found;
  }

  // Checks that a loop holds no more memory or nodes in its last rounds than in its first.
  void run_loop(int bad_percent) {
    constexpr int kRounds = 48;
    std::vector<Statement> body;
    body.reserve(16);
    while (body.size() < 3 || !std::ranges::any_of(body, &Statement::always_cuts))
      body.push_back(Statement::draw(random_, bad_percent));
    if (log_ != nullptr) *log_ << "# a loop of " << body.size() << " statements\n";
    std::array<std::int64_t, 3> bytes{};
    std::array<std::int64_t, 3> nodes{};
    for (int round = 0; round < kRounds; ++round) {
      const int third = 3 * round / kRounds;
      for (const Statement& statement : body) {
        run(statement, false);
        bytes[third] = std::max(bytes[third], graph::all_storage.bytes.load());
        nodes[third] = std::max(nodes[third], std::ssize(graph::sorted_nodes(engine_.held)));
      }
    }
    // Less than one value for each round in between, as rounds differ in which statements fail.
    constexpr std::int64_t kSlack = kRounds / 2;
    require(bytes[2] <= bytes[0] + kSlack * kLength * std::int64_t{sizeof(float)},
            "a loop's memory grows");
    require(nodes[2] <= nodes[0] + kSlack, "a loop's graph grows");
  }

  std::array<Expected, kVariables> read_variables() const {
    std::array<Expected, kVariables> values;
    for (int i = 0; i < kVariables; ++i) values[i] = read_or_fail(engine_.variables[i]);
    return values;
  }

  void compare_all() {
    if (log_ != nullptr) *log_ << "# read everything\n";
    const std::int64_t first = draw(random_, 0, kHeld - 1);
    for (int i = 0; i < kHeld; ++i) {
      const std::int64_t slot = (first + i) % kHeld;
      require(read_or_fail(engine_.held[slot]) == expected_.held[slot],
              "h" + std::to_string(slot) + " is wrong");
    }
    require(read_variables() == expected_.variables, "a variable is wrong");
  }

  Random random_;
  Events& events_;
  std::ostream* log_;
  EngineState engine_;
  ExpectedState expected_;
};

}  // namespace

std::optional<std::string> run_sequence(std::uint64_t seed, Events& events, std::ostream* log) {
  config::set_host({.check_interrupt = check_for_interrupt, .interrupt_period_ms = 0});
  // It is made at its first use, and lasts as long as the process.
  graph::effect_token();
  const std::int64_t before = graph::all_storage.bytes;
  std::optional<std::string> fault;
  try {
    Sequence(seed, events, log).run();
  } catch (const std::exception& error) {
    fault = error.what();
  }
  checks_until_interrupt = 0;
  evaluate();
  if (!fault && graph::all_storage.bytes > before) fault = "memory is left behind";
  return fault;
}

}  // namespace steppe::testing
