// Lets the code that is being traced read a count or a truth value, as it is in the present call.
// The trace then serves only the calls in which each of its probes gives that value again.
#pragma once

#include <cstdint>
#include <vector>

#include "steppe/function.h"

namespace steppe::runtime {

struct Reading {
  // It takes the trace's arguments, and gives the one value.
  Trace probe;
  std::int64_t value;
};

// While it lives, it serves the innermost trace of this thread, but not the bodies inside that.
class Readings {
 public:
  // `parameters` stand for `arguments` in the trace. `known` are the readings that it is sure to
  // begin with.
  Readings(Tensors parameters, Tensors arguments, std::vector<Reading> known);
  ~Readings();
  Readings(const Readings&) = delete;
  Readings& operator=(const Readings&) = delete;

  bool has_room() const;
  void read(const Tensor& value);
  std::vector<Reading> made() const;

 private:
  Trace probe_for(const Tensor& value) const;

  const Tensors parameters_;
  const Tensors arguments_;
  std::vector<Reading> readings_;
  std::size_t count_ = 0;
  const std::uint64_t first_id_;
  const std::uintptr_t body_;
  Readings* const outer_;
};

// Computes no more of the arguments than the probe needs.
std::int64_t read_probe(const Trace& probe, const Tensors& arguments);

}  // namespace steppe::runtime
