// Comparing compiled programs with the reference interpreter.
#pragma once

#include <gtest/gtest.h>

#include <string>

#include "compile/program.h"
#include "support/data.h"

namespace steppe::testing {

// Equal, or for floats within `tolerance` of the largest expected magnitude (or of 1).
::testing::AssertionResult are_close(const graph::Arrays& found, const graph::Arrays& expected,
                                     double tolerance);

// Traces `fn` on arguments like these. It may not use variables or outer tensors.
compile::Program program_of(const TensorFunction& fn, const graph::Arrays& arguments);

// The program after the common passes and the CPU's.
compile::Program compiled_for_cpu(compile::Program program, int memory_pressure = 0);

// Runs a program that has been through its passes on the CPU, with updates in place. Fails the
// test if it writes outside its results.
graph::Arrays run_on_cpu(const compile::Program& program, const graph::Arrays& arguments);
// Compiles `fn` as the runtime does, and compares it with the interpreter.
::testing::AssertionResult matches_reference(const TensorFunction& fn,
                                             const graph::Arrays& arguments, double tolerance);

// Runs each test on every instruction set that the machine has.
class OnEveryIsa : public ::testing::TestWithParam<std::string> {
 protected:
  Settings settings_{GetParam(), 3};
  Random random_{1};
};

#define STEPPE_ON_EVERY_ISA(Suite)                                                    \
  INSTANTIATE_TEST_SUITE_P(Isa, Suite, ::testing::ValuesIn(config::available_isas()), \
                           [](const auto& instance) { return instance.param; })

template <class Exception, class Call>
std::string message_of(Call call) {
  try {
    call();
  } catch (const Exception& error) {
    return error.what();
  }
  return "nothing was thrown";
}

// How often `word` stands in `text`.
int count_of(const std::string& word, const std::string& text);

}  // namespace steppe::testing
