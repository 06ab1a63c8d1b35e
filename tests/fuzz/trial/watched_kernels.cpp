#include "trial/watched_kernels.h"

#include <array>
#include <map>
#include <stdexcept>
#include <tuple>
#include <utility>
#include <vector>

#include "cpu/loops.h"
#include "graph/message.h"
#include "graph/primitive.h"
#include "graph/primitives/elementwise.h"

namespace steppe::testing {
namespace {

using graph::message;
using graph::Op;
using graph::TileLoop;

constexpr int kDTypeCount = static_cast<int>(DType::Float64) + 1;

// A kernel is a plain function pointer, so each one that is watched needs a function of its own.
template <int kCapacity, class... Arguments>
class Relays {
 public:
  using Kernel = void (*)(Arguments...);

  static Kernel add(Kernel kernel, std::atomic<bool>& was_called) {
    static const auto relays = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
      return std::array<Kernel, kCapacity>{relay<kIndex>...};
    }
    (std::make_integer_sequence<int, kCapacity>());
    targets.at(count) = {kernel, &was_called};
    return relays[count++];
  }

 private:
  template <int kIndex>
  static void relay(Arguments... arguments) {
    call(kIndex, arguments...);
  }
  // Relaxed, so that it orders nothing and hides no race.
  __attribute__((noinline)) static void call(int index, Arguments... arguments) {
    targets[index].second->store(true, std::memory_order_relaxed);
    targets[index].first(arguments...);
  }

  static inline std::array<std::pair<Kernel, std::atomic<bool>*>, kCapacity> targets;
  static inline int count = 0;
};

struct WatchedSet {
  explicit WatchedSet(const cpu::InstructionSet& plain);

  template <class... Arguments>
  void watch(void (*&kernel)(Arguments...), const std::string& name) {
    constexpr int kCapacity = std::is_same_v<void (*)(Arguments...), TileLoop> ? 1600 : 32;
    WatchedKernel& entry = all.emplace_back();
    entry.isa = set.name;
    entry.name = name;
    kernel = Relays<kCapacity, Arguments...>::add(kernel, entry.was_called);
  }
  // One loop may serve several dtypes.
  TileLoop watched_once(TileLoop loop, const std::string& name) {
    if (loop == nullptr) return nullptr;
    const auto [found, is_new] = relay_of.try_emplace(loop, loop);
    if (is_new) watch(found->second, name);
    return found->second;
  }
  void watch_pairs(DType dtype);
  void watch_folds(cpu::FoldKernels& folds, DType dtype);
  void watch_axes(DType dtype);
  void watch_products(cpu::ProductKernels& products, DType dtype);

  static inline std::deque<WatchedKernel> all;
  static inline std::atomic<const WatchedSet*> in_use = nullptr;

  cpu::Kernels kernels;
  cpu::InstructionSet set;
  std::map<TileLoop, TileLoop> relay_of;
  TileLoop elementwise[graph::kOpCount][kDTypeCount] = {};
  TileLoop casts[kDTypeCount][kDTypeCount] = {};
  std::map<std::tuple<Op, Op, bool, DType>, TileLoop> pairs;
  std::map<DType, cpu::AxisKernels> axes;
  const cpu::Kernels& unwatched;
};

WatchedSet::WatchedSet(const cpu::InstructionSet& plain)
    : kernels(*plain.kernels), set{plain.name, &kernels}, unwatched(*plain.kernels) {
  for (int i = 0; i < kDTypeCount; ++i) {
    const auto dtype = static_cast<DType>(i);
    for (int op = static_cast<int>(Op::Neg); graph::is_elementwise(static_cast<Op>(op)); ++op) {
      elementwise[op][i] =
          watched_once(kernels.elementwise(static_cast<Op>(op), dtype),
                       message(graph::primitive(static_cast<Op>(op)).name, " ", dtype));
    }
    for (int to = 0; to < kDTypeCount; ++to) {
      casts[i][to] = watched_once(kernels.cast(dtype, static_cast<DType>(to)),
                                  message(dtype, " to ", static_cast<DType>(to)));
    }
  }
  kernels.elementwise = [](Op op, DType dtype) {
    return in_use.load()->elementwise[static_cast<int>(op)][static_cast<int>(dtype)];
  };
  kernels.cast = [](DType from, DType to) {
    return in_use.load()->casts[static_cast<int>(from)][static_cast<int>(to)];
  };
  // With AVX2 and AVX-512, generated loops replace the kernels for pairs of ops.
  if (!std::string_view(set.name).starts_with("avx")) {
    watch_pairs(DType::Float32);
    watch_pairs(DType::Float64);
  }
  kernels.pair = [](Op inner, Op outer, bool inner_is_right, DType dtype) {
    const auto& all_pairs = in_use.load()->pairs;
    const auto found = all_pairs.find({inner, outer, inner_is_right, dtype});
    return found == all_pairs.end() ? nullptr : found->second;
  };
  watch_folds(kernels.fold32, DType::Float32);
  watch_folds(kernels.fold64, DType::Float64);
  watch_axes(DType::Float32);
  watch_axes(DType::Float64);
  kernels.along_axis = [](DType dtype) {
    const WatchedSet& watched = *in_use.load();
    const auto found = watched.axes.find(dtype);
    return found != watched.axes.end() ? &found->second : watched.unwatched.along_axis(dtype);
  };
  watch_products(kernels.float16, DType::Float16);
  watch_products(kernels.bfloat16, DType::BFloat16);
  watch_products(kernels.float32, DType::Float32);
  watch_products(kernels.float64, DType::Float64);
}

void WatchedSet::watch_pairs(DType dtype) {
  constexpr Op kArithmetic[] = {Op::Add, Op::Sub, Op::Mul, Op::Div, Op::MulOrZero, Op::DivOrZero};
  for (const Op inner : kArithmetic) {
    for (const Op outer : kArithmetic) {
      for (const bool is_right : {false, true}) {
        pairs[{inner, outer, is_right, dtype}] =
            watched_once(kernels.pair(inner, outer, is_right, dtype),
                         message(graph::primitive(inner).name, is_right ? " right" : " left",
                                 " of ", graph::primitive(outer).name, " ", dtype));
      }
    }
  }
}

void WatchedSet::watch_folds(cpu::FoldKernels& folds, DType dtype) {
  static_assert(sizeof folds == 7 * sizeof(void*), "watch the new kernel too");
  watch(folds.sum_products, message("sum_products ", dtype));
  watch(folds.pick_at_max, message("pick_at_max ", dtype));
  watch(folds.add_at_max, message("add_at_max ", dtype));
  watch(folds.multiply_column, message("multiply_column ", dtype));
  watch(folds.multiply_row, message("multiply_row ", dtype));
  watch(folds.fold_rows, message("fold_rows ", dtype));
}

void WatchedSet::watch_axes(DType dtype) {
  cpu::AxisKernels& along = axes[dtype] = *unwatched.along_axis(dtype);
  static_assert(sizeof along == 7 * sizeof(void*), "watch the new kernel too");
  watch(along.fold_each_row, message("fold_each_row ", dtype));
  watch(along.fold_each_column, message("fold_each_column ", dtype));
  watch(along.arg_max_each_row, message("arg_max_each_row ", dtype));
  watch(along.arg_max_each_column, message("arg_max_each_column ", dtype));
  watch(along.cumsum_each_row, message("cumsum_each_row ", dtype));
  watch(along.cumsum_each_column, message("cumsum_each_column ", dtype));
}

void WatchedSet::watch_products(cpu::ProductKernels& products, DType dtype) {
  // With AVX2 and AVX-512, generated code replaces this kernel.
  if (!std::string_view(set.name).starts_with("avx"))
    watch(products.multiply_panel, message("multiply_panel ", dtype));
  watch(products.pack, message("pack ", dtype));
}

const std::deque<WatchedSet>& watched_sets() {
  static const auto* const sets = [] {
    auto* const made = new std::deque<WatchedSet>;
    for (const auto* set = cpu::supported_instruction_sets(); set->name != nullptr; ++set)
      made->emplace_back(*set);
    return made;
  }();
  return *sets;
}

}  // namespace

std::deque<WatchedKernel>& watched_kernels() {
  watched_sets();
  return WatchedSet::all;
}

void use_watched_isa(std::size_t position) {
  const WatchedSet& chosen = watched_sets().at(position);
  WatchedSet::in_use = &chosen;
  cpu::use_instruction_set(chosen.set);
}

}  // namespace steppe::testing
