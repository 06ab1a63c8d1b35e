// The interface to a GPU vendor's libraries. The rest of the back end is the same for all GPUs.
//
// Throughout src/gpu, a "group" is a group of threads that share memory and a barrier: CUDA's
// thread block, or OpenCL's work-group.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "gpu/library.h"
#include "steppe/dtype.h"

namespace steppe::gpu {

// The driver's identifier for a buffer, a kernel or a recording. 0 means none.
using Handle = std::uintptr_t;

struct Address {
  Handle buffer = 0;
  std::int64_t offset = 0;
  bool operator==(const Address&) const = default;
};

// A queue (a CUDA stream) runs its work in order. Uploads have their own queue, so that they
// overlap kernels.
enum class Queue : std::uint8_t { Compute, Upload };
enum class Dialect : std::uint8_t { Cuda, OpenCl };

// The threads of each group, unless a kernel asks for another number.
inline constexpr int kGroupThreads = 256;
inline constexpr int kWarpThreads = 32;
inline constexpr int kEventCount = 16;
// Every buffer of a program starts at a multiple of this many bytes.
inline constexpr std::int64_t kBufferAlignment = 64;

inline std::int64_t ceil_div(std::int64_t count, std::int64_t each) {
  return (count + each - 1) / each;
}

struct Traits {
  Dialect dialect = Dialect::OpenCl;
  // `name` is such as "cuda:0", and `model` is the vendor's name for the GPU.
  std::string name;
  std::string model;
  // CUDA's compute capability, such as 90. It is 0 on OpenCL.
  int architecture = 0;
  int multiprocessors = 1;
  // The most threads and shared memory that one group may have.
  int most_threads = kGroupThreads;
  std::int64_t shared_bytes = 0;
  std::int64_t memory_bytes = 0;
  std::int64_t largest_buffer = 0;
  bool has_float64 = true;
  // The dtypes that the vendor's BLAS multiplies, and the smallest product worth calling it for.
  std::vector<DType> library_dtypes;
  std::int64_t least_library_flops = 0;
  // Whether the BLAS can add a bias or a matrix in its epilogue.
  bool library_adds = false;
  bool can_record = false;
  // Whether the GPU supports cooperative launches. See Grid.
  bool can_cooperate = false;
  // Calls Driver::plan under the DeviceContext's lock, for code that builds a program without
  // holding it. The DeviceContext sets it.
  std::function<PlannedCall(const LibraryProduct&)> plan;
};

// The threads that a kernel runs on.
struct Grid {
  std::int64_t groups = 1;
  int threads = kGroupThreads;
  // Per group.
  std::int64_t shared_bytes = 0;
  // In a cooperative launch all groups run at once, so they may wait for each other. They must all
  // fit on the GPU together.
  bool is_cooperative = false;
};

// A kernel's parameters are its buffers and then its "words", which are integers. Words have 8
// bytes if the kernel is wide, and else 4.
struct KernelCall {
  Handle kernel;
  Grid grid;
  std::span<const Address> buffers;
  std::span<const std::int64_t> words;
  bool is_wide;
};

// A driver may be used by one thread at a time. Unless a method says otherwise, it only queues its
// work on Queue::Compute. Failures throw DependencyError.
class Driver {
 public:
  virtual ~Driver() = default;
  const Traits& traits() const { return traits_; }

  // Makes the driver usable on the calling thread.
  virtual void attach() {}

  // Returns 0 if the GPU is full. Release a buffer only when no queued work uses it.
  virtual Handle allocate(std::int64_t bytes) = 0;
  virtual void release(Handle buffer) = 0;
  // The memory that no process has allocated. A driver that cannot tell returns the total.
  virtual std::int64_t free_bytes() { return traits_.memory_bytes; }
  // Host memory that the GPU can read directly. It is never released.
  virtual std::byte* allocate_pinned(std::int64_t bytes) = 0;

  virtual void upload(Queue queue, const std::byte* pinned, Address to, std::int64_t bytes) = 0;
  virtual void copy(Address from, Address to, std::int64_t bytes) = 0;
  // `download` and `finish` wait for all work on Queue::Compute.
  virtual void download(Address from, std::byte* to, std::int64_t bytes) = 0;
  virtual void finish() = 0;

  // A driver has kEventCount events, known by number. Recording one places it at the end of the
  // queue. An event that was never recorded counts as complete.
  virtual void record_event(Queue queue, int event) = 0;
  virtual void make_queue_wait(Queue queue, int event) = 0;
  virtual void wait_for(int event) = 0;
  // Both events must be complete.
  virtual double seconds_between(int first, int second) = 0;

  // Each source is the text of one kernel, as Source::finish gives it.
  virtual std::vector<Handle> compile(const std::vector<std::string>& sources) = 0;
  virtual void launch(const KernelCall& call) = 0;
  // Asks the vendor's BLAS for a product. The library may be loaded at the first call.
  virtual PlannedCall plan(const LibraryProduct& product) = 0;

  // Only with `can_record`. A recording (a CUDA graph) captures the launches and products that
  // `work` makes, instead of queuing them.
  virtual Handle record(const std::function<void()>& /*work*/) { return 0; }
  virtual void replay(Handle /*recording*/) {}
  virtual void forget(Handle /*recording*/) {}

 protected:
  Traits traits_;
};

// Selects one of a driver's GPUs: number `index`, or if that is negative, `local_rank` modulo their
// count.
struct DeviceChoice {
  int index = -1;
  int local_rank = 0;

  // Returns the GPU's number. Throws DependencyError if there is no such GPU.
  int among(int count, const std::string& kind) const;
};

// These throw DependencyError, naming what is missing.
std::unique_ptr<Driver> open_cuda(const DeviceChoice& choice);
std::unique_ptr<Driver> open_opencl(const DeviceChoice& choice);

}  // namespace steppe::gpu
