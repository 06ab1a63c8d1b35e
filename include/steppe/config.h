// Process-wide settings, and counts of the work done.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "steppe/dtype.h"

namespace steppe {

namespace runtime {
class Device;
}

// Runs this thread's programs on the named device for as long as the scope lives. See
// config::set_device.
class DeviceScope {
 public:
  explicit DeviceScope(const std::string& name);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  const runtime::Device* outer_;
};

}  // namespace steppe

namespace steppe::config {

// Where this thread's programs run, such as "cpu" or "cuda:0". The default is STEPPE_DEVICE, or
// else the CPU. In that variable, "auto" means an NVIDIA card if there is one and its libraries
// load, else the CPU.
std::string device();
// The names of the cards that NVIDIA's driver finds. It opens none of them.
std::vector<std::string> gpus();
// Takes "cpu", "cuda" or "opencl", perhaps with a card's number, as in "cuda:1". Without a number,
// each rank on a host takes another card. Throws DependencyError, naming what is missing.
void set_device(const std::string& name);
// A GPU's work is only queued until a value is read. This waits for it, as a benchmark must.
void wait_for_device();

// The pool's size: STEPPE_THREADS, else OMP_NUM_THREADS, else the cores that the CPU affinity and
// the cgroup quota allow, which the ranks on one host divide among them.
int threads();
// Programs compiled from now on use this many, from 1 to 1,024.
void set_threads(int count);

// The instruction set in use: STEPPE_ISA, else the best one available.
std::string isa();
// The instruction sets that both this build and this CPU have, best first.
std::vector<std::string> available_isas();
// Programs compiled from now on use it. Throws ValueError if it is not available.
void set_isa(const std::string& name);

// The bytes that one program may use for its variables, inputs, results and workspace:
// STEPPE_MEMORY_LIMIT, else what the machine or its cgroup has. A program that needs more is
// compiled again in smaller blocks, keeping less; if that is not enough, it throws MemoryError.
std::int64_t memory_limit();
void set_memory_limit(std::int64_t bytes);

// Runs programs on the reference interpreter: unoptimised, slow, and the oracle for the compiler.
bool reference_mode();
void set_reference_mode(bool on);

// Makes a program whose results or variables would hold a NaN or an infinity throw NumericsError,
// which names the op that began it. Nothing has been changed then. STEPPE_CHECK_NUMERICS=1 sets it.
bool check_numerics();
void set_check_numerics(bool on);

// Lets an NVIDIA card round the float32 operands of products and convolutions to TF32,
// which has 10 bits after the point, in programs compiled from now on. STEPPE_ALLOW_TF32=1 sets it.
bool allow_tf32();
void set_allow_tf32(bool on);

// Totals since the process began. They do not depend on timing.
struct Counters {
  std::int64_t traces = 0;
  std::int64_t programs_compiled = 0;
  std::int64_t programs_run = 0;
  // Two for each multiply-add of a matrix product. A cond counts its costlier branch.
  std::int64_t product_flops = 0;
  // Results written by all other kernels, in elements.
  std::int64_t elements = 0;
  // Read and written by all kernels.
  std::int64_t bytes = 0;
  // `bytes`, less those that a loop or a block of rows uses again while they are in the cache.
  std::int64_t memory_bytes = 0;

  // The remaining counters are for GPUs. `launches` counts kernels and a library's products.
  // `graph_launches` counts CUDA graphs, each of which holds all the launches of one run.
  std::int64_t launches = 0;
  std::int64_t graph_launches = 0;
  std::int64_t kernels_compiled = 0;
  std::int64_t device_allocations = 0;
  // The most of the cards' memory that has been held at once.
  std::int64_t device_peak_bytes = 0;
  // How often the host has waited for all queued work, which leaves the card idle.
  std::int64_t device_waits = 0;
  // Ops that have no kernel, and ran on the host.
  std::int64_t host_ops = 0;
  std::int64_t uploaded_bytes = 0;
  std::int64_t downloaded_bytes = 0;
};
Counters counters();

// The program that ran last, as text, and the workspace that it needs.
std::string last_program();
std::int64_t last_workspace_bytes();

// The multiply-add rate of all the pool's threads in products of a float dtype, measured now, in
// FLOP/s.
double measure_peak_flops(DType dtype = DType::Float32);

// Hooks that let a language binding (the *host*, such as Python) stay responsive while the engine
// works or waits.
struct Host {
  // Calls its argument with the host's own lock, such as Python's GIL, released.
  void (*run_unlocked)(const std::function<void()>&) = nullptr;
  // Called on the calling thread, inside run_unlocked, and never after a step's first write to a
  // variable. It may throw, anything but a steppe::Error, to abandon the step.
  void (*check_interrupt)() = nullptr;
  // The line of the user's code that the calling thread is at, such as "train.py:31", or nothing.
  std::string (*source_line)() = nullptr;
  // The least time between two calls of check_interrupt.
  int interrupt_period_ms = 50;
};
void set_host(const Host& host);
// A host calls before_fork before it forks, and after_fork in both processes afterwards.
// before_fork waits until no other thread is changing a variable. Without a host, `fork` itself
// calls them.
void before_fork();
void after_fork();
// Releases this thread's locks. It is for a host that stops the thread for good when run_unlocked
// ends, as Python does with daemon threads at exit.
void retire_thread();

}  // namespace steppe::config
