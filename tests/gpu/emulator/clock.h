// A sparse vector clock. For some blocks, warps and single threads, it holds a time before which
// all their accesses are known to have happened.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace emulator {

// Each value is log2 of the team's size, in a numbering that gives every block 1,024 threads.
enum class Team : std::uint8_t { Thread = 0, Warp = 5, Block = 10 };

class Clock {
 public:
  bool is_empty() const { return entries_.empty(); }
  void clear() { entries_.clear(); }

  // Raises the time of the team to which `thread` belongs.
  void advance(Team team, std::uint32_t thread, std::uint32_t time) {
    raise({key_of(team, thread), time});
  }
  void join(const Clock& other) {
    for (const Entry& entry : other.entries_) raise(entry);
  }
  bool covers(std::uint32_t thread, std::uint32_t time) const {
    const auto through = [&](Team team) {
      const std::size_t at = place_of(key_of(team, thread));
      return at < entries_.size() && entries_[at].key == key_of(team, thread) &&
             time < entries_[at].time;
    };
    return !is_empty() && (through(Team::Block) || through(Team::Warp) || through(Team::Thread));
  }

 private:
  struct Entry {
    std::uint64_t key;
    std::uint32_t time;
  };

  static std::uint64_t key_of(Team team, std::uint32_t thread) {
    return static_cast<std::uint64_t>(team) << 32 | thread >> static_cast<int>(team);
  }
  std::size_t place_of(std::uint64_t key) const {
    const auto is_before = [&](const Entry& entry) { return entry.key < key; };
    return std::partition_point(entries_.begin(), entries_.end(), is_before) - entries_.begin();
  }
  void raise(const Entry& entry) {
    const std::size_t at = place_of(entry.key);
    if (at == entries_.size() || entries_[at].key != entry.key)
      entries_.insert(entries_.begin() + at, entry);
    entries_[at].time = std::max(entries_[at].time, entry.time);
  }

  // Sorted by key.
  std::vector<Entry> entries_;
};

}  // namespace emulator
