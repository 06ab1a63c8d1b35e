// The rates of each instruction set. `python -m bench rates` measures a row.
#include <string>

#include "steppe/error.h"
#include "system/machine.h"

namespace steppe::system {
namespace {

// Measured on Zen 3, and rounded. `node_bytes` is from vendors' figures in every row: three
// quarters of the peak of eight channels of DDR4-3200, at 3.2 GHz. The two cores were a virtual
// machine's. They met and passed bytes at one of two speeds for minutes at a time, which are taken
// to be those of two dies and of one.
constexpr Rates kAvx2 = {.lanes = 8,
                         .flops = 30,
                         .cheap_elements = 10,
                         .elements = 4.5,
                         .first_bytes = 61,
                         .second_bytes = 38,
                         .shared_bytes = 32,
                         .memory_bytes = 7.3,
                         .passed_bytes = 2.3,
                         .node_bytes = 48,
                         .kernel_start = 135,
                         .barrier = 3500,
                         .passed_bytes_on_one_die = 21,
                         .barrier_on_one_die = 1050};

// What does not depend on the vectors is taken to be as above.
constexpr Rates with_vectors(int lanes, double flops, double cheap_elements, double elements,
                             double first_bytes) {
  Rates rates = kAvx2;
  rates.lanes = lanes;
  rates.flops = flops;
  rates.cheap_elements = cheap_elements;
  rates.elements = elements;
  rates.first_bytes = first_bytes;
  return rates;
}

// Measured on Zen 5.
constexpr Rates kAvx512 = with_vectors(16, 60, 19, 15, 95);
// Not measured: three quarters of the peak of four pipes, as in Neoverse V1 and Apple's cores.
constexpr Rates kNeon = with_vectors(4, 24, 5, 3, 48);
// Measured on Zen 3.
constexpr Rates kBaseline = with_vectors(4, 9.5, 3.1, 1.6, 34);

}  // namespace

const Rates& rates_of(std::string_view instruction_set) {
  if (instruction_set == "avx512" || instruction_set == "avx512bf16") return kAvx512;
  if (instruction_set == "avx2") return kAvx2;
  if (instruction_set == "neon") return kNeon;
  if (instruction_set == "baseline") return kBaseline;
  throw ValueError("there are no rates for the instruction set \"" + std::string(instruction_set) +
                   "\"");
}

}  // namespace steppe::system
