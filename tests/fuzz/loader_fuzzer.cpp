// The libFuzzer target for exported files: it loads each input, compiles it and, if it is small,
// runs it. Anything but the errors that the docs promise is a finding. See loader_seeds.cpp.
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <vector>

#include "export/container.h"
#include "export/contents.h"
#include "steppe/steppe.h"

namespace {

using namespace steppe;
using Clock = std::chrono::steady_clock;

constexpr std::int64_t kMemoryLimit = std::int64_t{64} << 20;
constexpr double kMostWorkToRun = 1e6;

// A file may hold a loop that never ends.
struct OutOfTime {};
Clock::time_point deadline;

void stop_at_deadline() {
  if (Clock::now() > deadline) throw OutOfTime();
}

Tensors inputs_for(const ExportedFunction& function, std::int64_t rows) {
  Tensors inputs;
  for (const TensorSpec& spec : exporting::specs_for(function.inputs(), rows)) {
    // Small whole numbers, so that most indices are in range.
    std::vector<std::uint8_t> values(element_count(spec.shape));
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = i % 3;
    inputs.push_back(Tensor::copy_of({values.data(), DType::UInt8, spec.shape}, spec.dtype));
  }
  return inputs;
}

void call(const ExportedFunction& function, std::int64_t rows) {
  deadline = Clock::now() + std::chrono::milliseconds(20);
  const Tensors results = function(inputs_for(function, rows));
  const std::vector<TensorSpec> promised = function.results(rows);
  for (std::size_t i = 0; i < promised.size(); ++i) {
    if (results.at(i).spec() != promised[i]) std::abort();
  }
}

void exercise(std::span<const std::byte> file) {
  deadline = Clock::time_point::max();
  const double work =
      exporting::read_contents(exporting::read_container(file, exporting::FileKind::Function)).work;
  const ExportedFunction function = ExportedFunction::from_bytes(file);
  function.compile();
  if (work > kMostWorkToRun) return;
  const std::vector<std::int64_t> sizes = function.batch_sizes();
  if (sizes.empty()) call(function, 1);
  for (const std::int64_t rows : sizes) call(function, rows);
  if (function.takes_any_batch_size()) call(function, 5);
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  config::set_memory_limit(kMemoryLimit);
  config::set_host({.check_interrupt = stop_at_deadline});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto given = std::as_bytes(std::span(data, size));
  std::vector<std::byte> file(given.begin(), given.end());
  // Otherwise the checksum would stop nearly every mutation.
  exporting::reseal(file);
  try {
    exercise(file);
  } catch (const FormatError&) {
  } catch (const MemoryError&) {
  } catch (const IndexError&) {
  } catch (const OutOfTime&) {
  }
  return 0;
}
