// The ranks of an MPI job. Before any data moves, the ranks *meet*: they wait for each other, and
// check that all have come for the same purpose. So a rank that has taken another path causes an
// error, and not a hang.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "system/mpi.h"

namespace steppe::system {

// The first call of these two loads MPI and waits for all ranks, unless the process is alone. From
// then on, exiting with a status other than 0 ends the whole job.
int rank();
int rank_count();

bool has_joined();

// Why a rank has come to a meeting.
struct Purpose {
  // For errors, such as "an all-reduce of float32(10,)".
  std::string_view text;
  // Tells apart purposes of equal text.
  std::uint64_t tag = 0;
};

// All of these throw RankError unless every rank has the same purpose. Alone, they only copy.
void meet(const Purpose& purpose);
void all_reduce(const Purpose& purpose, const std::byte* from, std::byte* to, std::int64_t count,
                DType dtype, Combine how);
void broadcast(const Purpose& purpose, std::byte* data, std::int64_t bytes, int root);
// Each rank's bytes, which may differ in number.
std::vector<std::vector<std::byte>> all_gather(const Purpose& purpose, std::vector<std::byte> own);

// An optional meeting. It waits until each other rank has come to some meeting or to its end, and
// returns whether all came to this one. Ranks that came to another go on with that afterwards.
bool meet_if_all_come(const Purpose& purpose);

// Totals for one rank.
struct RankAccount {
  // The time spent waiting for the last rank to arrive, and the time spent moving data.
  double waiting_seconds = 0;
  double transfer_seconds = 0;
  std::int64_t exchanges = 0;
  std::int64_t bytes = 0;
};

// One account for each rank. Those of other ranks are as of the start of the last meeting. Empty
// before the ranks have joined.
std::vector<RankAccount> rank_accounts();

// The same in every process, unlike std::hash.
std::uint64_t stable_hash(std::string_view bytes, std::uint64_t seed = 0);

}  // namespace steppe::system
