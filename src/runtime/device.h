// What the runtime needs from a device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compile/program.h"
#include "graph/storage.h"

namespace steppe::runtime {

// Counts of the work in one run. Unlike times, they have no noise.
struct Work {
  std::int64_t product_flops = 0;
  std::int64_t elements = 0;
  // Read and written by all steps.
  std::int64_t bytes = 0;
  // The part of `bytes` that a loop does not find in the cache from its last iteration.
  std::int64_t memory_bytes = 0;
  // Launches of kernels and of library products, on a GPU.
  std::int64_t launches = 0;

  void add(const Work& more, std::int64_t times = 1) {
    product_flops += more.product_flops * times;
    elements += more.elements * times;
    bytes += more.bytes * times;
    memory_bytes += more.memory_bytes * times;
    launches += more.launches * times;
  }
};

// One step of a program, for profiles. The steps of a loop or a branch come before it.
struct StepInfo {
  static constexpr int kNoParent = -1;

  // Both are interned.
  const std::string* kernel = nullptr;
  const std::string* label = nullptr;
  // The work of one call.
  Work work;
  int parent = kNoParent;
  // For a product, the dtype of its operands.
  DType dtype = DType::Bool;
  // Whether some of it runs one element at a time.
  bool is_plain = false;
  // Whether a program for a GPU leaves it to the host.
  bool is_on_host = false;
};

struct StepTime {
  std::int64_t nanoseconds = 0;
  std::int64_t calls = 0;
};
// Where a run adds its times: all steps of the first thread, then all of the second, and so on.
// Empty if nothing is timed.
using StepTimes = std::span<StepTime>;

// A tensor in a workspace, of which each thread may have a copy.
struct TensorUse {
  TensorSpec spec;
  const std::string* label = nullptr;
  int copies = 1;
};

using Storages = std::vector<std::shared_ptr<graph::Storage>>;

// Writes `count` rows, from the `first` on, to `out`.
using RowWriter = std::function<void(std::int64_t first, std::int64_t count, std::byte* out)>;

// When a run on a GPU throws for a bad index. `Later` saves waiting for the card. A run that meets
// a bad index then changes no variable, and nor do this thread's later runs of that program. The
// caller must call `finish`, which throws the error.
enum class Errors : std::uint8_t { Now, Later };

// A program made ready for one device. Immutable, so several threads may run it at once.
class Executable {
 public:
  virtual ~Executable() = default;

  // Values are in C order. A result that updates a parameter may be given that parameter's
  // memory; no other two may overlap. If it throws, no such result has been written.
  virtual void run(std::span<const std::byte* const> parameters,
                   std::span<std::byte* const> results, StepTimes times = {}) const = 0;
  // The same for a tight loop, whose caller holds a workspace, flushes denormals and checks for
  // interrupts between runs.
  virtual void run_in(std::byte* /*workspace*/, std::span<const std::byte* const> parameters,
                      std::span<std::byte* const> results, StepTimes times) const {
    run(parameters, results, times);
  }

  // The same on values that may live on a GPU. There they stay, and the work is only queued.
  virtual void run_on(const Storages& parameters, const Storages& results, StepTimes times,
                      Errors errors) const;
  // Gives a parameter of that many rows a new value, in the memory that the device takes it from.
  virtual void fill(graph::Storage& storage, std::int64_t rows, const RowWriter& write) const {
    write(0, rows, storage.data_to_overwrite());
  }
  // Throws any error that runs with Errors::Later have left unreported.
  virtual void finish() const {}

  virtual bool is_on_host() const { return true; }
  virtual std::span<const StepInfo> steps() const { return {}; }
  virtual int threads() const { return 1; }
  virtual Work work() const = 0;
  virtual std::int64_t workspace_bytes() const = 0;
  // The tensors that are live when the workspace is fullest.
  virtual std::vector<TensorUse> workspace_tensors() const = 0;
  virtual std::string dump() const = 0;
};

class Device {
 public:
  virtual ~Device() = default;
  // Such as "cpu" or "cuda:0".
  virtual std::string name() const { return "cpu"; }
  // These three are for a GPU.
  virtual std::string model() const { return ""; }
  virtual std::int64_t memory_bytes() const { return std::numeric_limits<std::int64_t>::max(); }
  virtual void wait() const {}
  // Whether a loop's residuals exist for all rows at once anyway. See autodiff/early_residuals.h.
  virtual bool stores_residuals() const { return false; }

  // Its own passes, which follow the common ones. See compile::Target for `memory_pressure`.
  virtual std::vector<compile::Pass> passes(int memory_pressure) const = 0;
  // `program` has been through the common passes and this device's own.
  virtual std::shared_ptr<const Executable> load(const compile::Program& program) const = 0;
};

// Defined in cpu/.
const Device& cpu_device();
// A CPU device that plans for only `count` cores, for programs that run side by side: see
// parallel_in_teams.
const Device& cpu_cores(int count);

// Defined in gpu/. `kind` is "cuda" or "opencl". With an index of -1, each rank takes its own card.
const Device& gpu_device(const std::string& kind, int index);

// The device of this thread's innermost DeviceScope, or else the process's default.
const Device& current_device();
// Whether STEPPE_DEVICE=auto chose the current device. Work that a card would only slow down may
// then stay on the CPU.
bool device_is_automatic();
// Why the automatic choice passed over a card. Empty if it did not.
std::string why_gpu_is_unused();

}  // namespace steppe::runtime
