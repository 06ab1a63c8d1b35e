// All that steppe asks of a GPU's own libraries. The rest of the back end is the same for any card.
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

// A driver's own name for a buffer, a kernel or a recording. 0 is none.
using Handle = std::uintptr_t;

struct Address {
  Handle buffer = 0;
  std::int64_t offset = 0;
  bool operator==(const Address&) const = default;
};

// Each runs its work in order. Uploads have their own, so that they overlap kernels.
enum class Queue : std::uint8_t { Compute, Upload };
enum class Dialect : std::uint8_t { Cuda, OpenCl };

// The threads of each group, unless a kernel asks for another number.
inline constexpr int kGroupThreads = 256;
inline constexpr int kWarpThreads = 32;
inline constexpr int kMarkCount = 16;
// Every buffer of a program starts at a multiple of this.
inline constexpr std::int64_t kBufferAlignment = 64;

inline std::int64_t ceil_div(std::int64_t count, std::int64_t each) {
  return (count + each - 1) / each;
}

struct Traits {
  Dialect dialect = Dialect::OpenCl;
  // Such as "cuda:0", and what its maker calls it.
  std::string name;
  std::string model;
  // CUDA's compute capability, such as 90. It is 0 on OpenCL.
  int architecture = 0;
  int multiprocessors = 1;
  // The most that one group may have.
  int most_threads = kGroupThreads;
  std::int64_t shared_bytes = 0;
  std::int64_t memory_bytes = 0;
  std::int64_t largest_buffer = 0;
  bool has_float64 = true;
  // The operands that its library multiplies, and the least work for which that is worth calling.
  std::vector<DType> library_dtypes;
  std::int64_t least_library_flops = 0;
  // Whether a library's product may have an addend.
  bool library_adds = false;
  bool can_record = false;
  // Whether a launch may be cooperative.
  bool can_cooperate = false;
  // Driver::plan, for whoever builds a program. A Card sets it, and takes its own turn for it.
  std::function<PlannedCall(const LibraryProduct&)> plan;
};

// The threads that a kernel runs on.
struct Grid {
  std::int64_t groups = 1;
  int threads = kGroupThreads;
  // Of each group.
  std::int64_t shared_bytes = 0;
  // All groups run at once, so they may wait for each other. They must fit the card together.
  bool is_cooperative = false;
};

// A kernel's parameters: buffers, and then integers of 8 bytes if it is wide, and else of 4.
struct KernelCall {
  Handle kernel;
  Grid grid;
  std::span<const Address> buffers;
  std::span<const std::int64_t> words;
  bool is_wide;
};

// For one thread at a time. Calls only queue their work, on Queue::Compute, unless they say
// otherwise. One that fails throws DependencyError.
class Driver {
 public:
  virtual ~Driver() = default;
  const Traits& traits() const { return traits_; }

  // Makes it usable on the calling thread.
  virtual void attach() {}

  // 0 if the card is full. A buffer is released only once no queued work uses it.
  virtual Handle allocate(std::int64_t bytes) = 0;
  virtual void release(Handle buffer) = 0;
  // What neither this process nor another has allocated, or more if the driver cannot tell.
  virtual std::int64_t free_bytes() { return traits_.memory_bytes; }
  // Host memory that the card can read by itself. It is never released.
  virtual std::byte* allocate_pinned(std::int64_t bytes) = 0;

  virtual void upload(Queue queue, const std::byte* pinned, Address to, std::int64_t bytes) = 0;
  virtual void copy(Address from, Address to, std::int64_t bytes) = 0;
  // These two wait for all of Queue::Compute.
  virtual void download(Address from, std::byte* to, std::int64_t bytes) = 0;
  virtual void finish() = 0;

  // Moves one of the marks to the queue's end. One that was never set counts as passed.
  virtual void set_mark(Queue queue, int mark) = 0;
  virtual void hold_queue_until(Queue queue, int mark) = 0;
  virtual void wait_for(int mark) = 0;
  // Both have been passed.
  virtual double seconds_between(int first, int second) = 0;

  // Each source is a kernel's parameters and body.
  virtual std::vector<Handle> compile(const std::vector<std::string>& sources) = 0;
  virtual void launch(const KernelCall& call) = 0;
  // A library is loaded when it is first asked.
  virtual PlannedCall plan(const LibraryProduct& product) = 0;

  // With `can_record`: keeps the launches and products that `work` makes, instead of queuing them.
  virtual Handle record(const std::function<void()>& /*work*/) { return 0; }
  virtual void replay(Handle /*recording*/) {}
  virtual void forget(Handle /*recording*/) {}

 protected:
  Traits traits_;
};

// Which of the cards that a driver finds: `index`, or else `turn` counted round them.
struct CardChoice {
  int index = -1;
  int turn = 0;

  // Throws DependencyError if there is no such card.
  int among(int count, const std::string& kind) const;
};

// These throw DependencyError, naming what is missing.
std::unique_ptr<Driver> open_cuda(const CardChoice& choice);
std::unique_ptr<Driver> open_opencl(const CardChoice& choice);

}  // namespace steppe::gpu
