#include "support/arrays.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "graph/interpreter.h"
#include "graph/trace_frame.h"
#include "graph/traverse.h"
#include "runtime/device.h"

namespace steppe::testing {
namespace {

using graph::Array;
using graph::Arrays;

// A copy of an array with marked bytes on both sides.
class Guarded {
 public:
  explicit Guarded(const Array& array)
      : spec_(array.spec), storage_(array.spec.bytes() + 2 * kGuard) {
    std::memset(storage_.data(), kMark, storage_.bytes());
    std::memcpy(data(), array.data(), spec_.bytes());
  }

  std::byte* data() const { return storage_.data() + kGuard; }

  Array checked_contents() const {
    const auto is_marked = [](const std::byte* from) {
      return std::count(from, from + kGuard, std::byte{kMark}) == kGuard;
    };
    EXPECT_TRUE(is_marked(storage_.data()) && is_marked(data() + spec_.bytes()))
        << "written outside " << to_string(spec_);
    Array copy = Array::uninitialised(spec_);
    std::memcpy(copy.data(), data(), spec_.bytes());
    return copy;
  }

 private:
  static constexpr std::int64_t kGuard = 128;
  // As a float it is NaN, so reading a guard shows too.
  static constexpr int kMark = 0xFF;
  TensorSpec spec_;
  graph::Storage storage_;
};

}  // namespace

::testing::AssertionResult are_close(const Arrays& found, const Arrays& expected,
                                     double tolerance) {
  if (found.size() != expected.size()) return ::testing::AssertionFailure() << "the counts differ";
  for (std::size_t i = 0; i < found.size(); ++i) {
    const TensorSpec& spec = expected[i].spec;
    if (found[i].spec != spec)
      return ::testing::AssertionFailure() << "result " << i << "'s spec differs";
    const std::vector<double> a = values_of(found[i]);
    const std::vector<double> b = values_of(expected[i]);
    double scale = 1;
    for (const double value : b)
      scale = std::isfinite(value) ? std::max(scale, std::fabs(value)) : scale;
    const double allowed = is_float(spec.dtype) ? tolerance * scale : 0;
    for (std::size_t j = 0; j < a.size(); ++j) {
      if (a[j] == b[j] || std::fabs(a[j] - b[j]) <= allowed ||
          (std::isnan(a[j]) && std::isnan(b[j])))
        continue;
      return ::testing::AssertionFailure() << "result " << i << " of " << to_string(spec) << " has "
                                           << a[j] << " at " << j << ", not " << b[j];
    }
  }
  return ::testing::AssertionSuccess();
}

compile::Program program_of(const TensorFunction& fn, const Arrays& arguments) {
  std::vector<TensorSpec> specs;
  for (const Array& argument : arguments) specs.push_back(argument.spec);
  const graph::TracedBody body = graph::trace_body(fn, specs, graph::Numbers::Inline);
  EXPECT_EQ(body.graph.parameters.size(), arguments.size());
  return {body.graph, std::vector<int>(body.result_count, compile::kNoParameter)};
}

compile::Program compiled_for_cpu(compile::Program program, int memory_pressure) {
  return compile::run_passes(
      std::move(program),
      graph::joined(compile::common_passes(), runtime::cpu_device().passes(memory_pressure)));
}

Arrays run_on_cpu(const compile::Program& program, const Arrays& arguments) {
  std::vector<std::shared_ptr<Guarded>> inputs;
  std::vector<std::shared_ptr<Guarded>> outputs;
  std::vector<const std::byte*> parameters;
  std::vector<std::byte*> results;
  for (const Array& argument : arguments) {
    parameters.push_back(inputs.emplace_back(std::make_shared<Guarded>(argument))->data());
  }
  for (std::size_t i = 0; i < program.updates.size(); ++i) {
    const Array stale = Array::uninitialised(program.graph.results[i].spec());
    std::memset(stale.data(), 0xFF, stale.spec.bytes());
    const int updated = program.updates[i];
    outputs.push_back(updated == compile::kNoParameter ? std::make_shared<Guarded>(stale)
                                                       : inputs[updated]);
    results.push_back(outputs.back()->data());
  }
  runtime::cpu_device().load(program)->run(parameters, results);

  for (int i = 0; i < inputs.size(); ++i) {
    if (std::count(program.updates.begin(), program.updates.end(), i) != 0) continue;
    EXPECT_TRUE(are_close({inputs[i]->checked_contents()}, {arguments[i]}, 0))
        << "a parameter changed";
  }
  Arrays found;
  for (const auto& output : outputs) found.push_back(output->checked_contents());
  return found;
}

::testing::AssertionResult matches_reference(const TensorFunction& fn, const Arrays& arguments,
                                             double tolerance) {
  const compile::Program program = program_of(fn, arguments);
  const compile::Program compiled = compiled_for_cpu(program);
  return are_close(run_on_cpu(compiled, arguments), graph::interpret(program.graph, arguments),
                   tolerance);
}

int count_of(const std::string& word, const std::string& text) {
  int count = 0;
  for (std::size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1))
    ++count;
  return count;
}

}  // namespace steppe::testing
