// The driver for OpenCL, with CLBlast for large products.
#include <array>

#include "gpu/driver.h"
#include "gpu/drivers/calls.h"
#include "gpu/drivers/opencl_api.h"
#include "gpu/kernels/prelude.h"
#include "graph/message.h"

namespace steppe::gpu {
namespace opencl {
namespace {

using graph::message;

struct OpenCl : Calls {
  STEPPE_OPENCL_CALLS(STEPPE_CALL)
};
struct ClBlast : Calls {
  STEPPE_CLBLAST_CALLS(STEPPE_CALL)
};

void check(Status status, const char* doing) {
  if (status == kOutOfMemory) throw MemoryError(message("OpenCL: no memory is left for ", doing));
  if (status != 0) throw DependencyError(message("OpenCL: error ", status, " in ", doing));
}

Object object_of(Handle handle) { return std::bit_cast<Object>(handle); }

class OpenClDriver final : public Driver {
 public:
  explicit OpenClDriver(const DeviceChoice& choice) {
    std::vector<Object> devices = devices_of(kGpus);
    if (devices.empty()) devices = devices_of(kAllDevices);
    if (devices.empty()) {
      throw DependencyError(
          "OpenCL finds no device. Install your card's OpenCL driver, or PoCL to run on the CPU.");
    }
    const int index = choice.among(static_cast<int>(devices.size()), "opencl");
    device_ = devices[index];
    describe(index);
    Status status = 0;
    context_ = cl_.clCreateContext(nullptr, 1, &device_, nullptr, nullptr, &status);
    check(status, "making a context");
    for (Object& queue : queues_) {
      queue = cl_.clCreateCommandQueue(context_, device_, kTimedQueue, &status);
      check(status, "making a queue");
    }
  }

  Handle allocate(std::int64_t bytes) override {
    Status status = 0;
    return std::bit_cast<Handle>(cl_.clCreateBuffer(context_, kReadWrite, bytes, nullptr, &status));
  }
  void release(Handle buffer) override { cl_.clReleaseMemObject(object_of(buffer)); }

  std::byte* allocate_pinned(std::int64_t bytes) override {
    Status status = 0;
    Object buffer = cl_.clCreateBuffer(context_, kInHostMemory, bytes, nullptr, &status);
    check(status, "pinning memory");
    void* const mapped = cl_.clEnqueueMapBuffer(compute(), buffer, /*blocks=*/1, kMapToWrite, 0,
                                                bytes, 0, nullptr, nullptr, &status);
    check(status, "mapping memory");
    return static_cast<std::byte*>(mapped);
  }

  void upload(Queue queue, const std::byte* pinned, Address to, std::int64_t bytes) override {
    check(cl_.clEnqueueWriteBuffer(queue_of(queue), object_of(to.buffer), /*blocks=*/0, to.offset,
                                   bytes, pinned, 0, nullptr, nullptr),
          "an upload");
  }
  void copy(Address from, Address to, std::int64_t bytes) override {
    check(cl_.clEnqueueCopyBuffer(compute(), object_of(from.buffer), object_of(to.buffer),
                                  from.offset, to.offset, bytes, 0, nullptr, nullptr),
          "a copy");
  }
  void download(Address from, std::byte* to, std::int64_t bytes) override {
    check(cl_.clEnqueueReadBuffer(compute(), object_of(from.buffer), /*blocks=*/1, from.offset,
                                  bytes, to, 0, nullptr, nullptr),
          "a download");
  }
  void finish() override { check(cl_.clFinish(compute()), "the queued work"); }

  void record_event(Queue queue, int event) override {
    if (events_[event] != nullptr) cl_.clReleaseEvent(std::exchange(events_[event], nullptr));
    check(cl_.clEnqueueMarkerWithWaitList(queue_of(queue), 0, nullptr, &events_[event]), "a mark");
    // Another queue may wait for the event only after this queue has been flushed.
    check(cl_.clFlush(queue_of(queue)), "a flush");
  }
  void make_queue_wait(Queue queue, int event) override {
    if (events_[event] == nullptr) return;
    check(cl_.clEnqueueBarrierWithWaitList(queue_of(queue), 1, &events_[event], nullptr),
          "a barrier");
  }
  void wait_for(int event) override {
    if (events_[event] != nullptr)
      check(cl_.clWaitForEvents(1, &events_[event]), "the queued work");
  }
  double seconds_between(int first, int second) override {
    const auto nanoseconds = [&](int event) {
      std::int64_t time = 0;
      cl_.clGetEventProfilingInfo(events_[event], kEndTime, sizeof time, &time, nullptr);
      return time;
    };
    return static_cast<double>(nanoseconds(second) - nanoseconds(first)) * 1e-9;
  }

  std::vector<Handle> compile(const std::vector<std::string>& sources) override {
    const std::string source = module_of(sources, traits_);
    Status status = 0;
    const char* text = source.c_str();
    Object program = cl_.clCreateProgramWithSource(context_, 1, &text, nullptr, &status);
    check(status, "reading a kernel");
    if (cl_.clBuildProgram(program, 1, &device_, options_.c_str(), nullptr, nullptr) != 0) {
      Size bytes = 0;
      cl_.clGetProgramBuildInfo(program, device_, kBuildLog, 0, nullptr, &bytes);
      std::string log(bytes, 0);
      cl_.clGetProgramBuildInfo(program, device_, kBuildLog, bytes, log.data(), nullptr);
      throw DependencyError(message("OpenCL cannot compile a kernel, please report it:\n", log));
    }
    std::vector<Handle> handles;
    for (std::size_t i = 0; i < sources.size(); ++i) {
      Object kernel = cl_.clCreateKernel(program, message("k", i).c_str(), &status);
      check(status, "finding a kernel");
      handles.push_back(std::bit_cast<Handle>(kernel));
    }
    return handles;
  }

  void launch(const KernelCall& call) override {
    Object kernel = object_of(call.kernel);
    Count next = 0;
    const auto pass = [&](const void* value, Size bytes) {
      check(cl_.clSetKernelArg(kernel, next++, bytes, value), "a kernel's argument");
    };
    for (const Address& address : call.buffers) {
      pass(&address.buffer, sizeof(Object));
      pass(&address.offset, sizeof address.offset);
    }
    for (const std::int64_t& word : call.words) pass(&word, call.is_wide ? 8 : 4);
    const Size group = call.grid.threads;
    const Size all = call.grid.groups * group;
    check(cl_.clEnqueueNDRangeKernel(compute(), kernel, 1, nullptr, &all, &group, 0, nullptr,
                                     nullptr),
          "a launch");
  }

  PlannedCall plan(const LibraryProduct& product) override {
    return product.addend ? nullptr : std::make_shared<Product>(*this, product);
  }

 private:
  class Product final : public LibraryCall {
   public:
    Product(OpenClDriver& driver, const LibraryProduct& product) : driver_(driver), p_(product) {}

    void queue(std::span<const Address> at) const override {
      const ClBlast& blas = driver_.blas_;
      if (p_.dtype == DType::Float32) {
        return driver_.multiply_in<float>(p_, at, blas.CLBlastSGemmTempBufferSize,
                                          blas.CLBlastSgemmWithTempBuffer,
                                          blas.CLBlastSgemmStridedBatched);
      }
      driver_.multiply_in<double>(p_, at, blas.CLBlastDGemmTempBufferSize,
                                  blas.CLBlastDgemmWithTempBuffer, blas.CLBlastDgemmStridedBatched);
    }

   private:
    OpenClDriver& driver_;
    LibraryProduct p_;
  };

  Object& queue_of(Queue queue) { return queues_[static_cast<int>(queue)]; }
  Object& compute() { return queue_of(Queue::Compute); }

  std::vector<Object> devices_of(Flags kind) const {
    constexpr Count kMost = 64;
    std::array<Object, kMost> platforms{}, found{};
    Count platform_count = 0;
    cl_.clGetPlatformIDs(kMost, platforms.data(), &platform_count);
    std::vector<Object> devices;
    for (Count i = 0; i < std::min(platform_count, kMost); ++i) {
      Count count = 0;
      if (cl_.clGetDeviceIDs(platforms[i], kind, kMost, found.data(), &count) == 0)
        devices.insert(devices.end(), found.begin(), found.begin() + std::min(count, kMost));
    }
    return devices;
  }

  template <class T = std::int64_t>
  T info(Count name) const {
    T value{};
    cl_.clGetDeviceInfo(device_, name, sizeof value, &value, nullptr);
    return value;
  }

  void describe(int index) {
    traits_ = {.dialect = Dialect::OpenCl,
               .name = message("opencl:", index),
               .model = info<std::array<char, 1024>>(kDeviceName).data(),
               .multiprocessors = info<int>(kComputeUnits),
               .most_threads = static_cast<int>(info(kMostGroupThreads)),
               .shared_bytes = info(kSharedBytes),
               .memory_bytes = info(kMemoryBytes),
               .largest_buffer = info(kLargestBuffer),
               .has_float64 = info(kDoubleFeatures) != 0,
               .library_dtypes = {DType::Float32, DType::Float64},
               .least_library_flops = std::int64_t{1} << 23};
    if (traits_.most_threads < kGroupThreads)
      throw DependencyError(
          message(traits_.model, " has no groups of ", kGroupThreads, " threads"));
    if ((info(kFloatFeatures) & kExactDivision) != 0)
      options_ += " -cl-fp32-correctly-rounded-divide-sqrt";
  }

  template <class T>
  void multiply_in(const LibraryProduct& p, std::span<const Address> at, GemmScratch* measure,
                   Gemm<T>* one, BatchedGemm<T>* many) {
    const auto buffer = [&](int i) { return object_of(at[i].buffer); };
    const auto start = [&](int i) { return at[i].offset / sizeof(T); };
    const int a_way = p.a.is_transposed ? kTransposed : kAsItIs;
    const int b_way = p.b.is_transposed ? kTransposed : kAsItIs;
    if (p.batch > 1) {
      return check(
          many(kByRows, a_way, b_way, p.m, p.n, p.k, 1, buffer(0), start(0), p.a.leading,
               p.a.batch_stride, buffer(1), start(1), p.b.leading, p.b.batch_stride, 0, buffer(2),
               start(2), p.c.leading, p.c.batch_stride, p.batch, &compute(), nullptr),
          "CLBlast's batched product");
    }
    // Unless it is given a scratch buffer, CLBlast allocates one in every call.
    Size needed = 0;
    check(measure(kByRows, a_way, b_way, p.m, p.n, p.k, start(0), p.a.leading, start(1),
                  p.b.leading, start(2), p.c.leading, &compute(), &needed),
          "CLBlast's plan");
    if (needed > scratch_bytes_) {
      if (scratch_ != 0) release(scratch_);
      scratch_ = allocate(static_cast<std::int64_t>(needed));
      scratch_bytes_ = scratch_ != 0 ? needed : 0;
    }
    check(one(kByRows, a_way, b_way, p.m, p.n, p.k, 1, buffer(0), start(0), p.a.leading, buffer(1),
              start(1), p.b.leading, 0, buffer(2), start(2), p.c.leading, &compute(), nullptr,
              object_of(scratch_)),
          "CLBlast's product");
  }

  const OpenCl cl_{{system::Library({"OpenCL",
                                     "Install your card's OpenCL driver, and a loader such as "
                                     "Debian's ocl-icd-libopencl1.",
                                     {"libOpenCL.so.1"},
                                     {"lib"}})}};
  const ClBlast blas_{{system::Library({"CLBlast",
                                        "Install Debian's libclblast1, or conda-forge's clblast.",
                                        {"libclblast.so.1", "libclblast.so"},
                                        {"lib"}})}};
  Object device_ = nullptr;
  Object context_ = nullptr;
  std::array<Object, 2> queues_{};
  std::array<Object, kEventCount> events_{};
  std::string options_ = "-w";
  Handle scratch_ = 0;
  Size scratch_bytes_ = 0;
};

}  // namespace
}  // namespace opencl

std::unique_ptr<Driver> open_opencl(const DeviceChoice& choice) {
  return std::make_unique<opencl::OpenClDriver>(choice);
}

}  // namespace steppe::gpu
