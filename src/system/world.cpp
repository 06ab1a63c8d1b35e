#include "system/world.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string>

#include "steppe/error.h"

namespace steppe::system {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

class World {
 public:
  explicit World(const Launch& launch) : mpi(launch.family), arrivals_(mpi.size()) {
    accounts_.resize(mpi.size());
    if (mpi.size() == launch.size) return;
    throw DependencyError(
        "The launcher started " + std::to_string(launch.size) + " ranks, but " + mpi.path() +
        " sees " + std::to_string(mpi.size()) +
        ". Use that library's own mpirun, set STEPPE_MPI_LIBRARY to the launcher's, or give srun "
        "--mpi=pmix for Open MPI or --mpi=pmi2 for MPICH.");
  }

  // Calls `transfer` once all have come.
  template <class Transfer>
  void exchange(const Purpose& purpose, std::int64_t bytes, const Transfer& transfer) {
    const std::lock_guard lock(turn_);
    do {
      rendezvous(purpose, /*is_optional=*/false);
    } while (std::ranges::any_of(arrivals_, &Arrival::is_optional));
    if (first_mismatch() < mpi.size()) throw RankError(explain_mismatch(purpose));
    const Clock::time_point start = Clock::now();
    transfer();
    const std::lock_guard accounts(accounts_mutex_);
    RankAccount& own = accounts_[mpi.rank()];
    own.transfer_seconds += seconds_since(start);
    own.bytes += bytes;
    ++own.exchanges;
  }

  bool meet_if_all_come(const Purpose& purpose) {
    const std::lock_guard lock(turn_);
    rendezvous(purpose, /*is_optional=*/true);
    return first_mismatch() == mpi.size();
  }

  std::vector<RankAccount> accounts() {
    const std::lock_guard lock(accounts_mutex_);
    return accounts_;
  }

  const Mpi mpi;
  const pid_t process = getpid();

 private:
  struct Arrival {
    std::uint64_t signature;
    std::uint64_t is_optional;
    RankAccount account;
  };

  void rendezvous(const Purpose& purpose, bool is_optional) {
    const Arrival own{stable_hash(purpose.text, purpose.tag + is_optional), is_optional,
                      accounts_[mpi.rank()]};
    const Clock::time_point start = Clock::now();
    mpi.all_gather(&own, arrivals_.data(), sizeof own);
    const std::lock_guard lock(accounts_mutex_);
    std::ranges::transform(arrivals_, accounts_.begin(), &Arrival::account);
    accounts_[mpi.rank()].waiting_seconds += seconds_since(start);
  }

  int first_mismatch() const {
    const auto differs = [&](const Arrival& t) { return t.signature != arrivals_[0].signature; };
    return static_cast<int>(std::ranges::find_if(arrivals_, differs) - arrivals_.begin());
  }

  std::string explain_mismatch(const Purpose& purpose) const {
    using Text = std::array<char, 200>;
    Text own{};
    purpose.text.copy(own.data(), own.size() - 1);
    std::vector<Text> texts(mpi.size());
    mpi.all_gather(own.data(), texts.data(), sizeof own);
    const int other = first_mismatch();
    return "The ranks disagree: rank 0 is at " + std::string(texts[0].data()) + ", but rank " +
           std::to_string(other) + " is at " +
           (texts[other] == texts[0] ? "one for another model, or in another step"
                                     : std::string(texts[other].data())) +
           ". All ranks must build the same model, and make the same calls in the same order.";
  }

  std::mutex turn_;
  std::vector<Arrival> arrivals_;
  std::mutex accounts_mutex_;
  std::vector<RankAccount> accounts_;
};

std::atomic<World*> joined_world = nullptr;

// Null in a forked child.
World* world_if_joined() {
  World* const world = joined_world;
  return world != nullptr && world->process == getpid() ? world : nullptr;
}

// The others may be computing for hours yet, so a failure does not wait for them to notice.
void leave(int status, void* /*unused*/) {
  World* const world = world_if_joined();
  if (world == nullptr || world->mpi.is_finalised()) return;
  try {
    if (status == 0) {
      world->exchange({"the end of its program"}, 0, [] {});
      return world->mpi.finalise();
    }
    std::fprintf(stderr, "steppe: rank %d has failed with status %d, which ends the job.\n",
                 world->mpi.rank(), status);
  } catch (const Error& error) {
    std::fprintf(stderr, "steppe: %s\n", error.what());
  }
  std::fflush(nullptr);
  world->mpi.abort(status != 0 ? status : 1);
}

// Null if the process is alone.
World* world() {
  if (joined_world != nullptr) return world_if_joined();
  const Launch given = launch();
  if (given.size == 1) return nullptr;
  static std::mutex joining;
  const std::lock_guard lock(joining);
  if (joined_world == nullptr) {
    joined_world = new World(given);
    claim_launch();
#ifdef __GLIBC__
    on_exit(leave, nullptr);
#else
    std::atexit([] { leave(0, nullptr); });
#endif
  }
  return joined_world;
}

}  // namespace

int rank() { return world() != nullptr ? world()->mpi.rank() : 0; }
int rank_count() { return world() != nullptr ? world()->mpi.size() : 1; }
bool has_joined() { return joined_world != nullptr && world_if_joined() != nullptr; }

void meet(const Purpose& purpose) {
  if (World* const all = world()) all->exchange(purpose, 0, [] {});
}

void all_reduce(const Purpose& purpose, const std::byte* from, std::byte* to, std::int64_t count,
                DType dtype, Combine how) {
  const std::int64_t bytes = count * size_of(dtype);
  if (World* const all = world()) {
    all->exchange(purpose, bytes, [&] { all->mpi.all_reduce(from, to, count, dtype, how); });
  } else if (bytes > 0) {
    std::memmove(to, from, bytes);
  }
}

void broadcast(const Purpose& purpose, std::byte* data, std::int64_t bytes, int root) {
  if (World* const all = world())
    all->exchange(purpose, bytes, [&] { all->mpi.broadcast(data, bytes, root); });
}

std::vector<std::vector<std::byte>> all_gather(const Purpose& purpose, std::vector<std::byte> own) {
  std::vector<std::vector<std::byte>> parts(rank_count());
  const std::int64_t bytes = std::ssize(own);
  parts[rank()] = std::move(own);
  World* const all = world();
  if (all == nullptr) return parts;
  all->exchange(purpose, bytes, [&] {
    std::vector<std::int64_t> sizes(parts.size());
    all->mpi.all_gather(&bytes, sizes.data(), sizeof bytes);
    for (int from = 0; from < std::ssize(parts); ++from) {
      parts[from].resize(sizes[from]);
      all->mpi.broadcast(parts[from].data(), sizes[from], from);
    }
  });
  return parts;
}

bool meet_if_all_come(const Purpose& purpose) {
  return world() == nullptr || world()->meet_if_all_come(purpose);
}

std::vector<RankAccount> rank_accounts() {
  World* const all = world_if_joined();
  return all != nullptr ? all->accounts() : std::vector<RankAccount>();
}

// FNV-1a.
std::uint64_t stable_hash(std::string_view bytes, std::uint64_t seed) {
  constexpr std::uint64_t kPrime = 0x100000001B3;
  std::uint64_t hash = (0xCBF29CE484222325 ^ seed) * kPrime;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * kPrime;
  return hash;
}

}  // namespace steppe::system
