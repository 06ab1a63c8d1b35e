// The driver for NVIDIA's GPUs: CUDA's driver API, NVRTC and cuBLAS.
#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include "gpu/driver.h"
#include "gpu/drivers/cublas.h"
#include "gpu/drivers/nvrtc.h"
#include "gpu/kernels/prelude.h"
#include "graph/message.h"
#include "runtime/thread_count.h"

namespace steppe::gpu {
namespace cuda {
namespace {

using graph::message;

struct Cuda : Calls {
  STEPPE_CUDA_CALLS(STEPPE_CALL)
};

Pointer pointer_to(Address address) { return address.buffer + address.offset; }
Object object_of(Handle handle) { return std::bit_cast<Object>(handle); }

// Divides the sources among modules, and returns their indices for each module. NVRTC compiles a
// module on one core, and takes longer to start a module than to compile a small kernel.
std::vector<std::vector<std::size_t>> shared_out(const std::vector<std::string>& sources) {
  constexpr std::size_t kLeastKernels = 2, kMostModules = 16;
  const std::size_t cores = std::min<std::size_t>(runtime::usable_cpus(), kMostModules);
  std::vector<std::vector<std::size_t>> modules(
      std::clamp<std::size_t>(sources.size() / kLeastKernels, 1, cores));
  std::vector<std::size_t> longest_first(sources.size()), lengths(modules.size());
  std::iota(longest_first.begin(), longest_first.end(), 0);
  std::ranges::stable_sort(longest_first, std::greater(),
                           [&](std::size_t i) { return sources[i].size(); });
  for (const std::size_t i : longest_first) {
    const auto shortest = std::ranges::min_element(lengths);
    *shortest += sources[i].size();
    modules[shortest - lengths.begin()].push_back(i);
  }
  return modules;
}

class CudaDriver final : public Driver {
 public:
  explicit CudaDriver(const DeviceChoice& choice) {
    check(cu_.cuInit(0), "starting");
    int count = 0, version = 0, device = 0;
    check(cu_.cuDriverGetVersion(&version), "reading its version");
    if (version < 12'000)
      throw DependencyError(
          message("NVIDIA's driver has CUDA ", version / 1000, ", but 12 is needed"));
    check(cu_.cuDeviceGetCount(&count), "counting the cards");
    const int index = choice.among(count, "cuda");
    check(cu_.cuDeviceGet(&device, index), "finding the card");
    const int architecture = 10 * attribute(kMajor, device) + attribute(kMinor, device);
    describe(device, index, architecture);

    // CUDA 13 needs a driver of at least that version, and has dropped the GPUs before Turing.
    release_ = version >= 13'000 && architecture >= 75 ? 13 : 12;
    compiler_.emplace(architecture, release_);
    system::Library::require(cublas_search());

    check(cu_.cuDevicePrimaryCtxRetain(&context_, device), "making a context");
    attach();
    for (Object& stream : streams_)
      check(cu_.cuStreamCreate(&stream, kApartFromOthers), "a stream");
    for (Object& event : events_) check(cu_.cuEventCreate(&event, 0), "an event");
  }

  void attach() override { check(cu_.cuCtxSetCurrent(context_), "entering its context"); }

  Handle allocate(std::int64_t bytes) override {
    Pointer buffer = 0;
    const Status status = cu_.cuMemAlloc_v2(&buffer, bytes);
    if (status == kOutOfMemory) return 0;
    check(status, "allocating");
    return buffer;
  }
  void release(Handle buffer) override { check(cu_.cuMemFree_v2(buffer), "freeing"); }
  std::int64_t free_bytes() override {
    Size free = 0, total = 0;
    check(cu_.cuMemGetInfo_v2(&free, &total), "measuring its free memory");
    return static_cast<std::int64_t>(free);
  }
  std::byte* allocate_pinned(std::int64_t bytes) override {
    void* memory = nullptr;
    check(cu_.cuMemHostAlloc(&memory, bytes, 0), "pinning memory");
    return static_cast<std::byte*>(memory);
  }

  void upload(Queue queue, const std::byte* pinned, Address to, std::int64_t bytes) override {
    check(cu_.cuMemcpyHtoDAsync_v2(pointer_to(to), pinned, bytes, stream_of(queue)), "an upload");
  }
  void copy(Address from, Address to, std::int64_t bytes) override {
    check(cu_.cuMemcpyDtoDAsync_v2(pointer_to(to), pointer_to(from), bytes, compute()), "a copy");
  }
  void download(Address from, std::byte* to, std::int64_t bytes) override {
    check(cu_.cuMemcpyDtoHAsync_v2(to, pointer_to(from), bytes, compute()), "a download");
    finish();
  }
  void finish() override { check(cu_.cuStreamSynchronize(compute()), "the queued work"); }

  void record_event(Queue queue, int event) override {
    check(cu_.cuEventRecord(events_[event], stream_of(queue)), "a mark");
  }
  void make_queue_wait(Queue queue, int event) override {
    check(cu_.cuStreamWaitEvent(stream_of(queue), events_[event], 0), "a wait");
  }
  void wait_for(int event) override {
    check(cu_.cuEventSynchronize(events_[event]), "the queued work");
  }
  double seconds_between(int first, int second) override {
    float milliseconds = 0;
    check(cu_.cuEventElapsedTime(&milliseconds, events_[first], events_[second]), "timing");
    return milliseconds / 1e3;
  }

  std::vector<Handle> compile(const std::vector<std::string>& sources) override {
    const std::vector<std::vector<std::size_t>> shares = shared_out(sources);
    std::vector<std::string> modules;
    for (const std::vector<std::size_t>& share : shares) {
      std::vector<std::string> own;
      own.reserve(share.size());
      for (const std::size_t i : share) own.push_back(sources[i]);
      modules.push_back(module_of(own, traits_));
    }
    const std::vector<std::string> images = compiler_.value().images_of(modules);
    std::vector<Handle> handles(sources.size());
    for (std::size_t i = 0; i < images.size(); ++i) {
      Object module = nullptr;
      check(cu_.cuModuleLoadData(&module, images[i].c_str()), "loading kernels");
      for (std::size_t j = 0; j < shares[i].size(); ++j)
        handles[shares[i][j]] = kernel_in(module, message("k", j));
    }
    return handles;
  }

  void launch(const KernelCall& call) override {
    // The driver reads as many bytes of each value as the kernel's parameter has. For a 4-byte
    // word, those are the low bytes.
    values_.clear();
    for (const Address& address : call.buffers) values_.push_back(pointer_to(address));
    values_.insert(values_.end(), call.words.begin(), call.words.end());
    parameters_.clear();
    for (Pointer& value : values_) parameters_.push_back(&value);
    const auto start = [&](auto function, auto... last) {
      const Grid& grid = call.grid;
      return function(object_of(call.kernel), static_cast<unsigned>(grid.groups), 1, 1,
                      grid.threads, 1, 1, static_cast<unsigned>(grid.shared_bytes), compute(),
                      parameters_.data(), last...);
    };
    check(call.grid.is_cooperative ? start(cu_.cuLaunchCooperativeKernel)
                                   : start(cu_.cuLaunchKernel, nullptr),
          "a launch");
  }

  PlannedCall plan(const LibraryProduct& product) override {
    if (!blas_) {
      const system::Library library(cublas_search());
      const Handle workspace = allocate(Cublas::kWorkspaceBytes);
      if (workspace == 0) return nullptr;
      blas_.emplace(library, compute(), object_of(workspace));
    }
    return blas_->plan(product);
  }

  Handle record(const std::function<void()>& work) override {
    check(cu_.cuStreamBeginCapture_v2(compute(), kOnlyThisThread), "beginning a graph");
    Object graph = nullptr;
    try {
      work();
    } catch (...) {
      if (cu_.cuStreamEndCapture(compute(), &graph) == 0) cu_.cuGraphDestroy(graph);
      throw;
    }
    check(cu_.cuStreamEndCapture(compute(), &graph), "ending a graph");
    Object ready = nullptr;
    const Status status = cu_.cuGraphInstantiateWithFlags(&ready, graph, 0);
    cu_.cuGraphDestroy(graph);
    check(status, "preparing a graph");
    return std::bit_cast<Handle>(ready);
  }
  void replay(Handle recording) override {
    check(cu_.cuGraphLaunch(object_of(recording), compute()), "launching a graph");
  }
  void forget(Handle recording) override { cu_.cuGraphExecDestroy(object_of(recording)); }

 private:
  Object stream_of(Queue queue) const { return streams_[static_cast<int>(queue)]; }
  Object compute() const { return stream_of(Queue::Compute); }

  void check(Status status, const char* doing) const {
    if (status == 0) return;
    const char* text = nullptr;
    cu_.cuGetErrorString(status, &text);
    const std::string full = message("CUDA: ", text ? text : "an unknown error", ", in ", doing);
    if (status == kOutOfMemory) throw MemoryError(full);
    throw DependencyError(full);
  }

  Handle kernel_in(Object module, const std::string& name) const {
    Object kernel = nullptr;
    check(cu_.cuModuleGetFunction(&kernel, module, name.c_str()), "finding a kernel");
    check(cu_.cuFuncSetAttribute(kernel, kSharedLimit, static_cast<int>(traits_.shared_bytes)),
          "raising a kernel's limit of shared memory");
    return std::bit_cast<Handle>(kernel);
  }

  int attribute(int name, int device) const {
    int value = 0;
    check(cu_.cuDeviceGetAttribute(&value, name, device), "describing the card");
    return value;
  }

  void describe(int device, int index, int architecture) {
    std::array<char, 256> model{};
    Size bytes = 0;
    check(cu_.cuDeviceGetName(model.data(), model.size() - 1, device), "naming the card");
    check(cu_.cuDeviceTotalMem_v2(&bytes, device), "measuring the card");
    traits_ = {.dialect = Dialect::Cuda,
               .name = message("cuda:", index),
               .model = model.data(),
               .architecture = architecture,
               .multiprocessors = attribute(kMultiprocessors, device),
               .most_threads = attribute(kMostThreads, device),
               .shared_bytes = attribute(kMostShared, device),
               .memory_bytes = static_cast<std::int64_t>(bytes),
               .largest_buffer = static_cast<std::int64_t>(bytes),
               .library_dtypes = {DType::Float16, DType::Float32, DType::Float64},
               .least_library_flops = std::int64_t{1} << 17,
               .library_adds = true,
               .can_record = true,
               .can_cooperate = attribute(kCooperates, device) != 0};
    if (architecture >= 80) traits_.library_dtypes.push_back(DType::BFloat16);
  }

  system::LibrarySearch cublas_search() const { return search_for("cublasLt", "cublas", release_); }

  const Cuda cu_{{system::Library(
      {"NVIDIA's driver", "It comes with the card, and not from pip.", {"libcuda.so.1"}})}};
  std::optional<Compiler> compiler_;
  std::optional<Cublas> blas_;
  int release_ = 0;
  Object context_ = nullptr;
  std::array<Object, 2> streams_{};
  std::array<Object, kEventCount> events_{};
  std::vector<Pointer> values_;
  std::vector<void*> parameters_;
};

}  // namespace
}  // namespace cuda

std::unique_ptr<Driver> open_cuda(const DeviceChoice& choice) {
  return std::make_unique<cuda::CudaDriver>(choice);
}

}  // namespace steppe::gpu
