// Lets code that is being traced read a count or a truth value, as it is in the present call. Each
// such *reading* becomes a guard on the trace: a *probe* computes the value again from a later
// call's arguments, and the trace serves that call only if the value is the same.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "graph/structure.h"
#include "steppe/function.h"

namespace steppe::runtime {

struct Reading {
  // It takes the trace's arguments, and gives the one value.
  Trace probe;
  std::int64_t value;
};

// Chooses the length that stands for a count in the trace, which is the count or a padded length.
// It is given the count's position among the readings, its value, and whether it is free of
// rounding.
using LengthChooser = std::function<std::int64_t(std::size_t, std::int64_t, bool)>;

// Allows readings while it lives, in this thread's innermost trace but not in the bodies nested in
// that.
class Readings {
 public:
  // `parameters` stand for `arguments` in the trace. `known` are the first readings, if the caller
  // has already probed them.
  Readings(Tensors parameters, Tensors arguments, std::vector<Reading> known,
           LengthChooser choose_length);
  ~Readings();
  Readings(const Readings&) = delete;
  Readings& operator=(const Readings&) = delete;

  bool has_room() const;
  void read(const Tensor& value);
  std::int64_t read_length(const Tensor& count);
  std::vector<Reading> made() const;

 private:
  bool is_outside(const Tensor& node) const;
  Trace probe_for(const Tensor& value) const;
  std::int64_t next_value(const Tensor& value);

  const Tensors parameters_;
  const Tensors arguments_;
  std::vector<Reading> readings_;
  std::size_t count_ = 0;
  const LengthChooser choose_length_;
  // The chosen lengths, keyed by the structure of the graph behind each count, so that `y[y > 0]`
  // and `z[y > 0]` have one length.
  std::map<graph::Encoding, std::int64_t> lengths_;
  std::vector<std::int64_t> padded_lengths_;
  const std::uint64_t first_id_;
  const std::uintptr_t body_;
  Readings* const outer_;
};

// Runs a probe. It computes no more of the pending arguments than the probe needs.
std::int64_t read_probe(const Trace& probe, const Tensors& arguments);

}  // namespace steppe::runtime
