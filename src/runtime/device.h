// What the runtime needs from a device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compile/program.h"

namespace steppe::runtime {

// Work that does not depend on timing, for one run.
struct Work {
  std::int64_t product_flops = 0;
  std::int64_t elements = 0;
};

// A tensor in a workspace, of which each thread may have a copy.
struct TensorUse {
  TensorSpec spec;
  const std::string* label = nullptr;
  int copies = 1;
};

// A program made ready for one device. Immutable, so several threads may run it at once.
class Executable {
 public:
  virtual ~Executable() = default;

  // Values are in C order. A result that updates a parameter may be given that parameter's
  // memory; no other two may overlap. If it throws, no such result has been written.
  virtual void run(std::span<const std::byte* const> parameters,
                   std::span<std::byte* const> results) const = 0;
  // The same for a tight loop, whose caller holds a workspace, flushes denormals and checks for
  // interrupts between runs.
  virtual void run_in(std::byte* /*workspace*/, std::span<const std::byte* const> parameters,
                      std::span<std::byte* const> results) const {
    run(parameters, results);
  }

  virtual Work work() const = 0;
  virtual std::int64_t workspace_bytes() const = 0;
  // Those that exist when the workspace is fullest.
  virtual std::vector<TensorUse> workspace_tensors() const = 0;
  virtual std::string dump() const = 0;
};

class Device {
 public:
  virtual ~Device() = default;
  // Its own passes, which follow the common ones. See compile::Machine for `frugality`.
  virtual std::vector<compile::Pass> passes(int frugality) const = 0;
  // `program` has been through all of those.
  virtual std::shared_ptr<const Executable> load(const compile::Program& program) const = 0;
};

// Defined in cpu/.
const Device& cpu_device();
// One core of it, for programs that run side by side.
const Device& cpu_core();

}  // namespace steppe::runtime
