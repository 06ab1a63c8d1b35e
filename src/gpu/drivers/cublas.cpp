// cuBLAS is column-major, so it is asked for the transposed product: its A is our b, and its B our
// a.
#include "gpu/drivers/cublas.h"

#include <algorithm>
#include <bit>

#include "graph/message.h"
#include "steppe/config.h"

namespace steppe::gpu::cuda {
namespace {

void check_cublas(Status status, const char* doing) {
  if (status != 0) throw DependencyError(graph::message("cuBLAS: error ", status, " in ", doing));
}

int cublas_type_of(DType dtype) {
  switch (dtype) {
    case DType::Float16: return kFloat16;
    case DType::BFloat16: return kBFloat16;
    case DType::Float32: return kFloat32;
    default: return kFloat64;
  }
}

int sums_for(DType dtype) {
  if (dtype == DType::Float64) return kSumsInFloat64;
  return dtype == DType::Float32 && config::allow_tf32() ? kRoundsToTf32 : kSumsInFloat32;
}

}  // namespace

// A descriptor, with the calls that set its attributes and destroy it.
class Cublas::Described {
 public:
  using Setter = Status (*)(Object, int, const void*, Size);

  Described(const std::function<Status(Object*)>& create, Setter set, Status (*destroy)(Object))
      : set_(set), object_(nullptr, destroy) {
    Object made = nullptr;
    check_cublas(create(&made), "describing a product");
    object_.reset(made);
  }

  Object get() const { return object_.get(); }
  template <class T>
  void set(int attribute, T value) const {
    check_cublas(set_(get(), attribute, &value, sizeof value), "describing a product");
  }

 private:
  Setter set_;
  std::unique_ptr<void, Status (*)(Object)> object_;
};

class Cublas::Call final : public LibraryCall {
 public:
  Call(const Cublas& blas, const LibraryProduct& p)
      : blas_(blas),
        p_(p),
        has_bias_(p.addend && p.addend->leading == 0),
        adds_matrix_(p.addend && !has_bias_),
        product_(
            [&](Object* made) {
              return blas.api_.cublasLtMatmulDescCreate(
                  made, sums_for(p.dtype), p.dtype == DType::Float64 ? kFloat64 : kFloat32);
            },
            blas.api_.cublasLtMatmulDescSetAttribute, blas.api_.cublasLtMatmulDescDestroy),
        a_(matrices(p.a, p.dtype, p.m, p.k)),
        b_(matrices(p.b, p.dtype, p.k, p.n)),
        c_(matrices(p.c, p.result_dtype, p.m, p.n)),
        addend_(matrices(addend_layout(), p.result_dtype, p.m, p.n)) {
    product_.set(kFirstWay, p.b.is_transposed ? kTransposed : kAsItIs);
    product_.set(kSecondWay, p.a.is_transposed ? kTransposed : kAsItIs);
    if (!has_bias_) return;
    product_.set(kEpilogue, kAddsBias);
    // The bias's address is not known yet, so a fake address with the same alignment stands in.
    product_.set(kBiasAddress, p.addend->alignment);
  }

  // Uses the library's heuristic and not timing, so that every process makes the same choice.
  bool choose_kernels() {
    const Api& api = blas_.api_;
    const Described wishes(api.cublasLtMatmulPreferenceCreate,
                           api.cublasLtMatmulPreferenceSetAttribute,
                           api.cublasLtMatmulPreferenceDestroy);
    wishes.set(kMostWorkspace, kWorkspaceBytes);
    wishes.set(kAlignmentOfA, alignment_of(p_.b, p_.dtype));
    wishes.set(kAlignmentOfB, alignment_of(p_.a, p_.dtype));
    wishes.set(kAlignmentOfC, alignment_of(addend_layout(), p_.result_dtype));
    wishes.set(kAlignmentOfD, alignment_of(p_.c, p_.result_dtype));
    if (is_half(p_.result_dtype)) wishes.set(kWaysToAddParts, kAddsPartsUnrounded);
    int found = 0;
    return api.cublasLtMatmulAlgoGetHeuristic(blas_.handle_, product_.get(), b_.get(), a_.get(),
                                              addend_.get(), c_.get(), wishes.get(), 1, &chosen_,
                                              &found) == 0 &&
           found > 0;
  }

  void queue(std::span<const Address> operands) const override {
    static constexpr float kFloats[] = {0, 1};
    static constexpr double kDoubles[] = {0, 1};
    const auto factor = [&](bool is_one) -> const void* {
      if (p_.dtype == DType::Float64) return &kDoubles[is_one ? 1 : 0];
      return &kFloats[is_one ? 1 : 0];
    };
    const auto at = [&](int i) {
      return std::bit_cast<Object>(operands[i].buffer + operands[i].offset);
    };
    if (has_bias_) product_.set(kBiasAddress, at(3));
    check_cublas(blas_.api_.cublasLtMatmul(
                     blas_.handle_, product_.get(), factor(true), at(1), b_.get(), at(0), a_.get(),
                     factor(adds_matrix_), at(adds_matrix_ ? 3 : 2), addend_.get(), at(2), c_.get(),
                     &chosen_, blas_.workspace_, kWorkspaceBytes, blas_.stream_),
                 "a product");
  }

 private:
  const MatrixLayout& addend_layout() const { return adds_matrix_ ? p_.addend.value() : p_.c; }

  // The alignment in bytes that every row of every matrix in the batch has.
  std::uint32_t alignment_of(const MatrixLayout& x, DType dtype) const {
    const std::int64_t strides = x.leading | (p_.batch > 1 ? x.batch_stride : 0);
    return 1U << std::countr_zero<std::uint64_t>(x.alignment | strides * size_of(dtype));
  }

  Described matrices(const MatrixLayout& x, DType dtype, std::int64_t rows,
                     std::int64_t columns) const {
    if (x.is_transposed) std::swap(rows, columns);
    const Api& api = blas_.api_;
    Described layout(
        [&](Object* made) {
          return api.cublasLtMatrixLayoutCreate(made, cublas_type_of(dtype), columns, rows,
                                                x.leading);
        },
        api.cublasLtMatrixLayoutSetAttribute, api.cublasLtMatrixLayoutDestroy);
    if (p_.batch > 1) {
      layout.set(kBatchCount, static_cast<std::int32_t>(p_.batch));
      layout.set(kBatchStride, x.batch_stride);
    }
    return layout;
  }

  const Cublas& blas_;
  LibraryProduct p_;
  bool has_bias_, adds_matrix_;
  Described product_, a_, b_, c_, addend_;
  ChosenProduct chosen_{};
};

Cublas::Cublas(const system::Library& library, Object stream, Object workspace)
    : api_{{library}}, stream_(stream), workspace_(workspace) {
  check_cublas(api_.cublasLtCreate(&handle_), "starting");
}

PlannedCall Cublas::plan(const LibraryProduct& product) const {
  // The batch becomes an axis of the kernels' grid, which CUDA limits to this length.
  constexpr std::int64_t kMostMatrices = 65'535;
  if (product.batch > kMostMatrices) return nullptr;
  const auto call = std::make_shared<Call>(*this, product);
  return call->choose_kernels() ? call : nullptr;
}

}  // namespace steppe::gpu::cuda
