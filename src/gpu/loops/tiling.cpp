#include "gpu/loops/tiling.h"

#include <algorithm>
#include <bit>

#include "gpu/loops/cycles.h"

namespace steppe::gpu {
namespace {

// The limits of an NVIDIA multiprocessor, from Turing on.
constexpr int kRegisters = 65536, kMostRegisters = 255;
constexpr int kMostResidentThreads = 1024, kMostResidentGroups = 16;

// The registers that a thread needs for addresses and counters, for each item's indices, and for
// the temporaries of a stage or a product. With lower figures, ptxas spills in some cases of
// check_spills_cuda.py.
constexpr int kFixedRegisters = 14, kItemRegisters = 4, kStageRegisters = 28,
              kProductRegisters = 16;
// Further registers for the addresses and counters of a team of several members.
constexpr int kExchangeRegisters = 28;
// These bound the search and the unrolled code. They are estimates.
constexpr int kMostAcross = 8, kMostItems = 16, kMostPasses = 16, kMostProductRows = 64;

int registers_of(const Tensors& values) {
  int count = 0;
  for (const Tensor& value : values) count += gpu::registers_of(value.dtype());
  return count;
}

// The smallest number from `count` up that has this remainder modulo `modulus`.
std::int64_t padded_to(std::int64_t count, std::int64_t remainder, std::int64_t modulus) {
  return count + ((remainder - count) % modulus + modulus) % modulus;
}

class Search {
 public:
  Search(const RowBody& body, const Stages& stages, const Traits& traits)
      : body_(body), stages_(stages), traits_(traits) {
    for (const Stage& stage : stages.all()) {
      Tensors state = stage.kept;
      for (const Store& store : stage.stores) {
        if (store.to == Store::To::Carry) state.push_back(store.value);
      }
      registers_.push_back({registers_of(state), registers_of(stage.inputs)});
    }
    for (const ProductSet& set : stages.product_sets()) {
      t_.product_sets.push_back(
          {.uses_tensor_cores = is_half(set.operands) &&
                                traits.architecture >= (set.operands == DType::Float16 ? 75 : 80)});
    }
  }

  std::optional<LoopTiling> run() {
    const bool exchanges = !stages_.arrays().empty();
    // A barrier between groups needs loads with acquire semantics, which PTX has from Volta on.
    const bool can_meet = traits_.can_cooperate && traits_.architecture >= 70;
    const int most_members = exchanges && !can_meet ? 1 : traits_.multiprocessors;
    // Tries team sizes that grow by a third. Each is raised to the largest size that leaves room
    // for the same number of teams.
    for (t_.members = 1; t_.members <= most_members; t_.members += 1 + t_.members / 3) {
      t_.members = most_members / (most_members / t_.members);
      if (exchanges && t_.members > 1 && best_ && best_->cycles < 1.25 * kCyclesOfATeamBarrier)
        break;
      try_rows();
    }
    return best_;
  }

 private:
  // The registers of one item: for the values that it holds from phase to phase, and for its
  // inputs.
  struct StageRegisters {
    int state, inputs;
  };

  // Tries the fewest rows for each team that finish the batch in one round, then in two, and so on.
  void try_rows() {
    std::int64_t most = t_.product_sets.empty() ? traits_.most_threads : kMostProductRows;
    for (const ProductSetTiling& set : t_.product_sets)
      most = set.uses_tensor_cores ? most : kMostPasses;
    const std::int64_t each = ceil_div(body_.rows, traits_.multiprocessors / t_.members);
    for (std::int64_t rows = std::min(each, most); rows > 0;
         rows = t_.product_sets.empty() ? t_.rows / 2 : t_.rows * 3 / 4) {
      // Without products, spare rows cost little, and a power of two lets other batch sizes reuse
      // the kernel.
      t_.rows = static_cast<int>(t_.product_sets.empty() ? std::bit_ceil<std::uint64_t>(rows)
                                                         : ceil_div(each, ceil_div(each, rows)));
      try_threads();
    }
  }

  void try_threads() {
    for (const int threads : {32, 64, 128, 256, 384, 512}) {
      if (threads > traits_.most_threads) break;
      t_.threads = threads;
      const auto has_too_many = [&](const Stage& stage) {
        return t_.items(stage.width) > kMostItems;
      };
      if (std::ranges::any_of(stages_.all(), has_too_many)) continue;
      if (t_.product_sets.empty()) try_prefetching();
      for (int across = 1; across <= kMostAcross && !t_.product_sets.empty(); ++across) {
        for (const int share : {1, 2}) {
          if (lay_out_product_sets(across, threads / share)) try_prefetching();
        }
      }
    }
  }

  void try_prefetching() {
    for (const bool prefetches : {true, false}) {
      t_.prefetches = prefetches;
      int resident = place_weights(/*all_in_registers=*/true);
      if (resident == 0) resident = place_weights(/*all_in_registers=*/false);
      if (resident == 0) continue;
      const std::int64_t tiles = ceil_div(body_.rows, t_.rows);
      const std::int64_t places = traits_.multiprocessors / t_.members;
      const std::int64_t together = std::min<std::int64_t>(resident, ceil_div(tiles, places));
      t_.teams = std::min(tiles, places * together);
      t_.cycles =
          static_cast<double>(ceil_div(tiles, t_.teams)) * cycles_in_kernel(stages_, t_, together);
      if (!best_ || t_.cycles < best_->cycles) best_ = t_;
    }
  }

  bool lay_out_product_sets(int across, int threads) {
    for (std::size_t i = 0; i < t_.product_sets.size(); ++i) {
      const ProductSet& set = stages_.product_sets()[i];
      ProductSetTiling& own = t_.product_sets[i];
      const std::int64_t tiles =
          ceil_div(std::ssize(set.vectors[0].panels) * t_.units(set.width), own.tile_width());
      const std::int64_t lanes = ceil_div(tiles, across);
      const std::int64_t of_a_split = lanes * std::ssize(set.vectors) * own.worker_threads();
      if (of_a_split > t_.threads) return false;
      const std::int64_t depth = ceil_div(set.depth, own.tile_depth());
      own.across = static_cast<int>(ceil_div(tiles, lanes));
      own.deep = static_cast<int>(ceil_div(depth, std::max<std::int64_t>(1, threads / of_a_split)));
      own.lanes = static_cast<int>(lanes);
      own.splits = static_cast<int>(ceil_div(depth, own.deep));
      own.threads = static_cast<int>(of_a_split * own.splits);
      // Padded so that a warp's threads write to different banks of shared memory.
      own.row_stride = lanes * own.across * own.tile_width() + (own.uses_tensor_cores ? kQuad : 0);
      own.split_stride = padded_to(t_.rows * own.row_stride, lanes, kWarpThreads);
    }
    return true;
  }

  int registers_without_weights(bool all_in_registers) const {
    int held = kFixedRegisters + (t_.members > 1 ? kExchangeRegisters : 0), passing = 0;
    std::int64_t last_width = 0;
    for (std::size_t i = 0; i < registers_.size(); ++i) {
      const Stage& stage = stages_.all()[i];
      const int items = static_cast<int>(t_.items(stage.width));
      const int inputs = items * registers_[i].inputs;
      held += items * registers_[i].state + (t_.prefetches ? inputs : 0);
      if (std::exchange(last_width, stage.width) != stage.width) held += items * kItemRegisters;
      // A long formula has more live values at once.
      const int formulas =
          kStageRegisters + static_cast<int>(std::min(stage.instructions / 32, 64.0));
      passing = std::max(passing, formulas + (t_.prefetches ? 0 : inputs));
    }
    for (std::size_t i = 0; i < t_.product_sets.size(); ++i) {
      // One layer of tiles is loaded while the previous one is multiplied.
      const int tiles = all_in_registers ? 0 : 2 * kQuad * t_.product_sets[i].across;
      // With many rows, ptxas loads more of the vectors' quads ahead.
      const int quads = 2 * std::max(0, t_.product_sets[i].passes(t_.rows) - 5);
      const int values = t_.product_sets[i].sums(t_.rows) + tiles + quads + kProductRegisters;
      passing = std::max(passing, values * gpu::registers_of(stages_.product_sets()[i].dtype));
      held += 2;
    }
    return held + passing;
  }

  std::int64_t shared_without_weights() const {
    constexpr std::int64_t kAlignment = 16;
    std::int64_t bytes = kAlignment;
    for (const SharedArray& array : stages_.arrays()) {
      bytes += t_.copies(array) * t_.rows * t_.stride(stages_, array) *
               size_of(widened(array.value.dtype()));
    }
    for (std::size_t i = 0; i < t_.product_sets.size(); ++i)
      bytes +=
          t_.product_sets[i].all_sums() * size_of(stages_.product_sets()[i].dtype) + kAlignment;
    return bytes;
  }

  // Divides the weights between registers and shared memory. Returns how many groups fit on a
  // multiprocessor, or 0 if none does.
  int place_weights(bool all_in_registers) {
    // Each scheduler has a quarter of the registers, and allocates them in multiples of 8.
    constexpr int kRound = kWarpThreads * kSchedulers;
    const int limit =
        std::min<int>(kMostRegisters, kRegisters / (ceil_div(t_.threads, kRound) * kRound) / 8 * 8);
    int registers = registers_without_weights(all_in_registers);
    if (registers > limit) return 0;
    std::int64_t shared = shared_without_weights();
    if (shared > traits_.shared_bytes) return 0;
    // OpenCL does not report its registers, so no weights are kept in them there.
    const int most = traits_.dialect == Dialect::Cuda ? limit : registers;
    for (std::size_t i = 0; i < t_.product_sets.size(); ++i) {
      ProductSetTiling& own = t_.product_sets[i];
      const int layer_registers =
          kQuad * own.across * gpu::registers_of(stages_.product_sets()[i].dtype);
      const std::int64_t layer_bytes = std::int64_t{4} * layer_registers * own.threads;
      own.in_registers = std::min(own.deep, (most - registers) / layer_registers);
      if (all_in_registers && own.in_registers < own.deep) return 0;
      own.in_shared = static_cast<int>(std::min<std::int64_t>(
          own.deep - own.in_registers, (traits_.shared_bytes - shared) / layer_bytes));
      registers += own.in_registers * layer_registers;
      shared += own.in_shared * layer_bytes;
    }
    if (t_.members > 1 && !stages_.arrays().empty()) return 1;
    return static_cast<int>(std::min<std::int64_t>(
        {kRegisters / (t_.threads * registers), traits_.shared_bytes / shared,
         kMostResidentThreads / t_.threads, kMostResidentGroups}));
  }

  const RowBody& body_;
  const Stages& stages_;
  const Traits& traits_;
  std::vector<StageRegisters> registers_;
  // The tiling that is being tried.
  LoopTiling t_;
  std::optional<LoopTiling> best_;
};

}  // namespace

// The stride is a multiple of 16 bytes. All vectors of one length get the same stride, which covers
// all that their workers read.
std::int64_t LoopTiling::stride(const Stages& stages, const SharedArray& array) const {
  const std::int64_t unit =
      std::max<std::int64_t>(kQuad, 16 / size_of(widened(array.value.dtype())));
  std::int64_t length = padded_to(array.value.size(), 0, unit);
  for (std::size_t i = 0; array.feeds_products && i < product_sets.size(); ++i) {
    if (stages.product_sets()[i].depth != array.value.size()) continue;
    length = std::max<std::int64_t>(
        length, product_sets[i].tile_depth() * product_sets[i].deep * product_sets[i].splits);
    // This avoids a bank conflict between two rows that a tensor core reads together.
    if (product_sets[i].uses_tensor_cores) length = padded_to(length, kSquare, kWarpThreads);
  }
  return length;
}

std::optional<LoopTiling> fastest_tiling(const RowBody& body, const Stages& stages,
                                         const Traits& traits) {
  return Search(body, stages, traits).run();
}

}  // namespace steppe::gpu
