#include "gpu/loops/tiling.h"

#include <algorithm>
#include <limits>

#include "graph/primitives/dot.h"

namespace steppe::gpu {
namespace {

// A multiprocessor of NVIDIA's since Turing. Other cards are taken to be alike.
constexpr int kWarp = 32, kSchedulers = 4, kRegisters = 65536, kMostRegisters = 255;
constexpr int kMostResidentThreads = 1024, kMostResidentGroups = 16;

// In cycles.
constexpr double kBarrier = 40, kTeamBarrier = 2000, kLoad = 700, kLaunch = 4000;
// Between a thread's instructions in a stage, most of which wait for the one before.
constexpr double kDependentIssue = 3;
// What a multiprocessor gets from the card's cache while all the others read too.
constexpr double kBytesPerCycle = 24;

// A thread's registers for addresses and counters, and for the formulas of a plain stage.
constexpr int kFixedRegisters = 14, kStageRegisters = 24, kItemRegisters = 3;
constexpr int kMostColumns = 8, kMostItems = 16, kMostProductRows = 16;

std::int64_t bytes_of(DType dtype) { return size_of(is_half(dtype) ? DType::Float32 : dtype); }
int registers_of(DType dtype) { return size_of(dtype) == 8 ? 2 : 1; }

int registers_of(const Tensors& values) {
  int count = 0;
  for (const Tensor& value : values) count += registers_of(value.dtype());
  return count;
}

// The time of one group alone, and what it takes of a multiprocessor that it shares with others.
struct Time {
  double alone = 0, busy = 0;

  void add(double latency, double occupied) {
    alone += std::max(latency, occupied);
    busy += occupied;
  }
};

class Search {
 public:
  Search(const RowBody& body, const Stages& stages, const Traits& traits)
      : body_(body), stages_(stages), traits_(traits) {
    for (const Stage& stage : stages.all()) {
      StageFacts facts{registers_of(stage.kept), registers_of(stage.inputs),
                       std::vector<int>(stages.banks().size())};
      for (const Store& store : stage.stores)
        facts.state += store.to == Store::To::Carry ? registers_of(store.value.dtype()) : 0;
      for (std::size_t i = 0; i < stages.banks().size(); ++i) {
        for (const Bank::Vector& vector : stages.banks()[i].vectors) {
          for (const Panel& panel : vector.panels)
            facts.panels[i] += static_cast<int>(std::ranges::count(stage.panels, panel));
        }
      }
      facts_.push_back(std::move(facts));
    }
    t_.banks.resize(stages.banks().size());
  }

  std::optional<Tiling> run() {
    const bool exchanges = !stages_.arrays().empty();
    // PTX has loads that acquire from Volta on.
    const bool can_meet = traits_.can_cooperate && traits_.architecture >= 70;
    const int most_members = exchanges && !can_meet ? 1 : traits_.multiprocessors;
    // Each size of team is the largest of which so many fit, and a third larger than the last.
    for (t_.members = 1; t_.members <= most_members; t_.members += 1 + t_.members / 3) {
      t_.members = most_members / (most_members / t_.members);
      if (exchanges && t_.members > 1 && best_ && best_->cycles < kTeamBarrier) break;
      const std::int64_t most_rows = std::min<std::int64_t>(
          body_.rows, t_.banks.empty() ? traits_.most_threads : kMostProductRows);
      for (t_.rows = 1; t_.rows <= most_rows; t_.rows += t_.rows < 8    ? 1
                                                         : t_.rows < 16 ? 2
                                                                        : t_.rows)
        try_threads();
    }
    return best_;
  }

 private:
  struct StageFacts {
    // The registers that each item holds from phase to phase, and those of its inputs.
    int state, inputs;
    // How many it adds up from each bank.
    std::vector<int> panels;
  };

  void try_threads() {
    for (const int threads : {32, 64, 128, 256, 384, 512, 1024}) {
      if (threads > traits_.most_threads) break;
      t_.threads = threads;
      const auto has_too_many = [&](const Stage& stage) {
        return t_.items(stage.width) > kMostItems;
      };
      if (std::ranges::any_of(stages_.all(), has_too_many)) continue;
      if (t_.banks.empty()) try_prefetching();
      for (int columns = 1; columns <= kMostColumns && !t_.banks.empty(); ++columns) {
        for (const int share : {1, 2}) {
          if (lay_out_banks(columns, threads / share)) try_prefetching();
        }
      }
    }
  }

  void try_prefetching() {
    for (const bool prefetches : {true, false}) {
      t_.prefetches = prefetches;
      const int resident = place_weights();
      if (resident == 0) continue;
      estimate(resident);
      // Where it costs nothing, it comes first.
      if (!best_ || t_.cycles < best_->cycles) best_ = t_;
    }
  }

  bool lay_out_banks(int columns, int threads) {
    for (std::size_t i = 0; i < t_.banks.size(); ++i) {
      const Bank& bank = stages_.banks()[i];
      const std::int64_t own = std::ssize(bank.vectors[0].panels) * t_.units(bank.width);
      const std::int64_t lanes = parts_of(own, columns), across = lanes * std::ssize(bank.vectors);
      if (across > t_.threads) return false;
      const std::int64_t depth = parts_of(bank.depth, kQuad);
      const std::int64_t quads = parts_of(depth, std::max<std::int64_t>(1, threads / across));
      const std::int64_t splits = parts_of(depth, quads), sums = t_.rows * lanes * columns;
      // So that the splits in one warp write to different banks of shared memory.
      const std::int64_t padding = ((lanes - sums) % kWarp + kWarp) % kWarp;
      t_.banks[i] = {.columns = static_cast<int>(parts_of(own, lanes)),
                     .lanes = static_cast<int>(lanes),
                     .threads = static_cast<int>(across * splits),
                     .splits = static_cast<int>(splits),
                     .quads = static_cast<int>(quads),
                     .split_stride = sums + padding};
    }
    return true;
  }

  int registers_without_weights() const {
    int held = kFixedRegisters, passing = 0;
    std::int64_t last_width = 0;
    for (std::size_t i = 0; i < facts_.size(); ++i) {
      const Stage& stage = stages_.all()[i];
      const int each = facts_[i].state + (t_.prefetches ? facts_[i].inputs : 0) +
                       (std::exchange(last_width, stage.width) != stage.width ? kItemRegisters : 0);
      held += static_cast<int>(t_.items(stage.width)) * each;
      // A long formula has more values alive at once.
      const int formulas =
          kStageRegisters + static_cast<int>(std::min(stage.instructions / 32, 64.0));
      passing = std::max(passing, formulas + (t_.prefetches ? 0 : facts_[i].inputs));
    }
    for (std::size_t i = 0; i < t_.banks.size(); ++i) {
      const int values = (t_.rows + kQuad) * t_.banks[i].columns + 2 * kQuad;
      passing = std::max(passing, values * registers_of(stages_.banks()[i].dtype));
      held += 2;
    }
    return held + passing;
  }

  std::int64_t shared_without_weights() const {
    constexpr std::int64_t kAlignment = 16;
    std::int64_t bytes = 0;
    for (const SharedArray& array : stages_.arrays())
      bytes +=
          t_.copies(array) * t_.rows * t_.stride(stages_, array) * bytes_of(array.value.dtype());
    for (std::size_t i = 0; i < t_.banks.size(); ++i) {
      const BankTiling& own = t_.banks[i];
      bytes += own.threads / own.lanes * own.split_stride * bytes_of(stages_.banks()[i].dtype);
      bytes += kAlignment;
    }
    return bytes;
  }

  // Gives how many groups a multiprocessor then holds.
  int place_weights() {
    const int limit = std::min<int>(
        kMostRegisters,
        kRegisters / (parts_of(t_.threads, kWarp * kSchedulers) * kWarp * kSchedulers) / 8 * 8);
    int registers = registers_without_weights();
    std::int64_t shared = shared_without_weights();
    if (registers > limit || shared > traits_.shared_bytes) return 0;
    // OpenCL does not say how many registers there are.
    const int most = traits_.dialect == Dialect::Cuda ? limit : registers;
    for (std::size_t i = 0; i < t_.banks.size(); ++i) {
      BankTiling& own = t_.banks[i];
      const DType dtype = stages_.banks()[i].dtype;
      const int quad_registers = kQuad * own.columns * registers_of(dtype);
      const std::int64_t quad_bytes = kQuad * own.columns * own.threads * bytes_of(dtype);
      own.in_registers = std::min(own.quads, (most - registers) / quad_registers);
      own.in_shared = static_cast<int>(std::min<std::int64_t>(
          own.quads - own.in_registers, (traits_.shared_bytes - shared) / quad_bytes));
      registers += own.in_registers * quad_registers;
      shared += own.in_shared * quad_bytes;
    }
    if (t_.members > 1 && !stages_.arrays().empty()) return 1;
    return static_cast<int>(std::min<std::int64_t>(
        {kRegisters / (t_.threads * registers),
         traits_.shared_bytes / (shared + 1) + (shared == traits_.shared_bytes),
         kMostResidentThreads / t_.threads, kMostResidentGroups}));
  }

  void add_stage(Time& time, const Stage& stage, const StageFacts& facts) const {
    double instructions = stage.instructions + 4;
    for (std::size_t i = 0; i < t_.banks.size(); ++i)
      instructions += 2.0 * facts.panels[i] * t_.banks[i].splits;
    const auto items = static_cast<double>(t_.items(stage.width));
    const auto warps = static_cast<double>(parts_of(t_.rows * t_.units(stage.width), kWarp));
    const double waits = !t_.prefetches && facts.inputs > 0 ? kLoad * items : 0;
    time.add(items * instructions * kDependentIssue, instructions * warps / kSchedulers);
    time.alone += waits;
  }

  void add_bank(Time& time, const Bank& bank, const BankTiling& own) const {
    const double words = registers_of(bank.dtype);
    const auto warps = static_cast<double>(parts_of(own.threads, kWarp));
    const double sums = t_.rows * own.columns;
    const double vector_reads = own.quads * t_.rows;
    const double weight_reads = (own.quads - own.in_registers) * own.columns;
    const double instructions =
        words * (own.quads * kQuad * sums + vector_reads + weight_reads + 2 * sums);
    // A warp takes two cycles to read a quad that its threads share, and four for their own ones.
    const double reads =
        words * warps * ((own.lanes < 4 ? 4 : 2) * vector_reads + 4 * weight_reads + sums);
    const double issue = instructions * warps / kSchedulers;
    const double slowest =
        instructions * static_cast<double>(parts_of(own.threads, kWarp * kSchedulers));
    // With one warp for each scheduler, nothing fills its waits.
    const double chain = instructions * std::max(1.5, 4 / sums);
    const double streamed = static_cast<double>(own.quads - own.in_registers - own.in_shared) *
                            kQuad * own.columns * own.threads *
                            static_cast<double>(bytes_of(bank.dtype)) / kBytesPerCycle;
    const auto overlapped = [](double a, double b) { return std::max(a, b) + std::min(a, b) / 4; };
    time.add(overlapped(std::max(slowest, chain), reads),
             overlapped(overlapped(issue, reads), streamed));
    if (streamed > 0) time.alone += kLoad;
  }

  void estimate(int resident) {
    Time time;
    for (std::size_t i = 0; i < facts_.size(); ++i) add_stage(time, stages_.all()[i], facts_[i]);
    for (std::size_t i = 0; i < t_.banks.size(); ++i)
      add_bank(time, stages_.banks()[i], t_.banks[i]);
    time.alone += (kBarrier + t_.threads / kWarp) * (stages_.phases() - 1);
    for (int phase = 0; t_.members > 1 && phase < stages_.phases(); ++phase) {
      std::int64_t bytes = 0;
      for (const SharedArray& array : stages_.arrays()) {
        if (array.last_phase == phase)
          bytes += t_.rows * array.value.size() * bytes_of(array.value.dtype());
      }
      if (bytes > 0) time.alone += kTeamBarrier + static_cast<double>(bytes) / kBytesPerCycle;
    }
    const std::int64_t tiles = parts_of(body_.rows, t_.rows);
    const std::int64_t places = traits_.multiprocessors / t_.members;
    const std::int64_t together = std::min<std::int64_t>(resident, parts_of(tiles, places));
    t_.teams = std::min(tiles, places * together);
    const double shared_time = time.alone + time.busy * static_cast<double>(together - 1) / 2;
    t_.cycles = static_cast<double>(parts_of(tiles, t_.teams)) *
                std::max(shared_time, time.busy * static_cast<double>(together));
  }

  const RowBody& body_;
  const Stages& stages_;
  const Traits& traits_;
  std::vector<StageFacts> facts_;
  // The one being tried.
  Tiling t_;
  std::optional<Tiling> best_;
};

}  // namespace

// Whole 16 bytes. A product's vectors are all alike, and are padded to what its threads read.
std::int64_t Tiling::stride(const Stages& stages, const SharedArray& array) const {
  const std::int64_t unit = std::max<std::int64_t>(kQuad, 16 / bytes_of(array.value.dtype()));
  std::int64_t length = parts_of(array.value.size(), unit) * unit;
  for (std::size_t i = 0; array.feeds_products && i < banks.size(); ++i) {
    if (stages.banks()[i].depth == array.value.size())
      length = std::max<std::int64_t>(length, kQuad * banks[i].quads * banks[i].splits);
  }
  return length;
}

std::optional<Tiling> fastest_tiling(const RowBody& body, const Stages& stages,
                                     const Traits& traits) {
  return Search(body, stages, traits).run();
}

double cycles_as_launches(const graph::Graph& body, int phases, const Traits& traits) {
  constexpr double kFlopsPerCycle = 128, kTensorCoreGain = 8, kElementsPerCycle = 16;
  double cycles = 0;
  for (const Tensor& node : graph::sorted_nodes(body.results)) {
    if (node->op == graph::Op::Dot) {
      const DType dtype = node->inputs[0].dtype();
      const bool has_tensor_cores = traits.dialect == Dialect::Cuda && is_half(dtype) &&
                                    std::ranges::count(traits.library_dtypes, dtype) > 0;
      cycles += static_cast<double>(graph::DotAxes(*graph::key(node)).flops()) / kFlopsPerCycle /
                (has_tensor_cores ? kTensorCoreGain : 1) * registers_of(dtype);
      cycles += static_cast<double>(node->inputs[1].spec().bytes()) / kBytesPerCycle;
    } else if (!graph::is_view(node->op) && !node->inputs.empty()) {
      const Tensor& largest = node->op == graph::Op::Reduce ? node->inputs[0] : node;
      cycles += static_cast<double>(largest.size()) / kElementsPerCycle;
    }
  }
  return kLaunch * phases + cycles / traits.multiprocessors;
}

}  // namespace steppe::gpu
