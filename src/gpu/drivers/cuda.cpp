// The driver for NVIDIA's cards: CUDA's driver API, NVRTC and cuBLAS.
#include <array>
#include <optional>

#include "gpu/driver.h"
#include "gpu/drivers/nvrtc.h"
#include "graph/message.h"

namespace steppe::gpu {
namespace cuda {
namespace {

using graph::message;

struct Cuda : Calls {
  STEPPE_CUDA_CALLS(STEPPE_CALL)
};
struct Cublas : Calls {
  STEPPE_CUBLAS_CALLS(STEPPE_CALL)
};

Pointer pointer_to(Address address) { return address.buffer + address.offset; }
Object object_of(Handle handle) { return std::bit_cast<Object>(handle); }

int code_of(DType dtype) {
  switch (dtype) {
    case DType::Float16: return kFloat16;
    case DType::BFloat16: return kBFloat16;
    case DType::Float32: return kFloat32;
    default: return kFloat64;
  }
}

class CudaDriver final : public Driver {
 public:
  explicit CudaDriver(const CardChoice& choice) {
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

    // CUDA 13 needs a driver that is as new, and has dropped the cards before Turing.
    const int release = version >= 13'000 && architecture >= 75 ? 13 : 12;
    compiler_.emplace(architecture, release);
    blas_.emplace(Cublas{{open_cuda_library("cublas", "cublas", release)}});

    check(cu_.cuDevicePrimaryCtxRetain(&context_, device), "making a context");
    attach();
    for (Object& stream : streams_)
      check(cu_.cuStreamCreate(&stream, kApartFromOthers), "a stream");
    for (Object& mark : marks_) check(cu_.cuEventCreate(&mark, 0), "an event");
    start_cublas(*blas_);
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

  void set_mark(Queue queue, int mark) override {
    check(cu_.cuEventRecord(marks_[mark], stream_of(queue)), "a mark");
  }
  void hold_queue_until(Queue queue, int mark) override {
    check(cu_.cuStreamWaitEvent(stream_of(queue), marks_[mark], 0), "a wait");
  }
  void wait_for(int mark) override {
    check(cu_.cuEventSynchronize(marks_[mark]), "the queued work");
  }
  double seconds_between(int first, int second) override {
    float milliseconds = 0;
    check(cu_.cuEventElapsedTime(&milliseconds, marks_[first], marks_[second]), "timing");
    return milliseconds / 1e3;
  }

  std::vector<Handle> compile(const std::string& source, int kernels) override {
    Object module = nullptr;
    check(cu_.cuModuleLoadData(&module, compiler_.value().image_of(source).c_str()),
          "loading kernels");
    std::vector<Handle> handles;
    for (int i = 0; i < kernels; ++i) {
      Object kernel = nullptr;
      check(cu_.cuModuleGetFunction(&kernel, module, message("k", i).c_str()), "finding a kernel");
      check(cu_.cuFuncSetAttribute(kernel, kSharedLimit, static_cast<int>(traits_.shared_bytes)),
            "raising a kernel's limit of shared memory");
      handles.push_back(std::bit_cast<Handle>(kernel));
    }
    return handles;
  }

  void launch(const KernelCall& call) override {
    // The driver reads as many bytes of each value as the kernel takes: of a narrow word, the
    // first.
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

  // cuBLAS stores by columns, so it is asked for the transposed product. It takes tensor cores for
  // 16-bit floats by itself, and with these sums it never rounds float32 operands.
  void multiply(const LibraryProduct& p, Address a, Address b, Address c) override {
    constexpr float kFloats[] = {1, 0};
    constexpr double kDoubles[] = {1, 0};
    const bool is_double = p.dtype == DType::Float64;
    const auto factor = [&](int i) -> const void* {
      if (is_double) return &kDoubles[i];
      return &kFloats[i];
    };
    const auto way = [](const MatrixLayout& x) { return x.is_transposed ? kTransposed : kAsItIs; };
    const auto at = [](Address address) { return object_of(pointer_to(address)); };
    const auto size = [](std::int64_t count) { return static_cast<int>(count); };
    const int code = code_of(p.dtype);
    check_blas(blas_.value().cublasGemmStridedBatchedEx(
                   blas_handle_, way(p.b), way(p.a), size(p.n), size(p.m), size(p.k), factor(0),
                   at(b), code, size(p.b.leading), p.b.batch_stride, at(a), code, size(p.a.leading),
                   p.a.batch_stride, factor(1), at(c), is_double ? kFloat64 : kFloat32,
                   size(p.c.leading), p.c.batch_stride, size(p.batch),
                   is_double ? kSumsInFloat64 : kSumsInFloat32, kAnyAlgorithm),
               "a product");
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
  static void check_blas(Status status, const char* doing) {
    if (status != 0) throw DependencyError(message("cuBLAS: error ", status, " in ", doing));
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
               .can_record = true,
               .can_cooperate = attribute(kCooperates, device) != 0};
    if (architecture >= 80) traits_.library_dtypes.push_back(DType::BFloat16);
  }

  // With a workspace of its own it allocates nothing inside a graph. Setting the stream drops that,
  // and so comes first.
  void start_cublas(const Cublas& blas) {
    constexpr std::int64_t kWorkspaceBytes = std::int64_t{32} << 20;
    check_blas(blas.cublasCreate_v2(&blas_handle_), "starting");
    check_blas(blas.cublasSetStream_v2(blas_handle_, compute()), "taking the stream");
    Pointer workspace = 0;
    check(cu_.cuMemAlloc_v2(&workspace, kWorkspaceBytes), "allocating for cuBLAS");
    check_blas(blas.cublasSetWorkspace_v2(blas_handle_, object_of(workspace), kWorkspaceBytes),
               "taking its workspace");
  }

  const Cuda cu_{{system::Library(
      {"NVIDIA's driver", "It comes with the card, and not from pip.", {"libcuda.so.1"}})}};
  std::optional<Compiler> compiler_;
  std::optional<Cublas> blas_;
  Object context_ = nullptr;
  Object blas_handle_ = nullptr;
  std::array<Object, 2> streams_{};
  std::array<Object, kMarkCount> marks_{};
  std::vector<Pointer> values_;
  std::vector<void*> parameters_;
};

}  // namespace
}  // namespace cuda

std::unique_ptr<Driver> open_cuda(const CardChoice& choice) {
  return std::make_unique<cuda::CudaDriver>(choice);
}

}  // namespace steppe::gpu
