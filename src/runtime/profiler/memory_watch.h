// Watches the memory of the process and of the engine, and lists what is alive at the engine's
// peak.
#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <tuple>

#include "graph/storage.h"
#include "runtime/device.h"
#include "runtime/profiler/timeline.h"

namespace steppe::runtime::profiler {

// Counts the results that still exist, by function, label and spec. The ledger is never destroyed,
// since results may outlive any profile.
class ResultLedger {
 public:
  struct Entry {
    Holding about;
    graph::Account account;

    Holding holding() const {
      return {about.kind, about.name, about.spec, account.count, account.bytes};
    }
  };

  // Counts `result` until it is freed. Returns null if the ledger is full.
  const Entry* charge(graph::Storage& result, std::string_view function, const std::string* label,
                      const TensorSpec& spec);
  const std::deque<Entry>& entries() const { return entries_; }

 private:
  std::deque<Entry> entries_;
  // Clang 14 cannot apply <=> to a vector inside a tuple, so the shape is compared by itself.
  struct KeyOrder {
    using is_transparent = void;
    bool operator()(const auto& a, const auto& b) const {
      const auto head = [](const auto& key) {
        return std::tuple(std::string_view(std::get<0>(key)), std::get<1>(key), std::get<2>(key));
      };
      return head(a) != head(b)
                 ? head(a) < head(b)
                 : std::ranges::lexicographical_compare(std::get<3>(a), std::get<3>(b));
    }
  };

  std::map<std::tuple<std::string, const std::string*, DType, Shape>, Entry*, KeyOrder> index_;
  std::vector<Entry*> vacant_;
};

class MemoryWatch {
 public:
  MemoryWatch(Timeline& timeline, const ResultLedger& ledger);

  // Reads the process's resident memory, unless the last reading is recent.
  void poll(double time);
  void after_run(double time, const Executable& executable);
  void after_charge(const ResultLedger::Entry& entry);

  std::int64_t resident_bytes() const { return resident_; }
  void write(Report& report) const;

 private:
  std::vector<Holding> alive_with(const Executable& executable) const;

  Timeline& timeline_;
  const ResultLedger& ledger_;
  Memory memory_;
  std::int64_t resident_, earlier_high_mark_;
  std::int64_t workspace_ = 0, listed_peak_ = 0;
  double last_poll_ = -1;
};

}  // namespace steppe::runtime::profiler
