// Recording nodes again for some of their rows.
#pragma once

#include <functional>
#include <map>

#include "compile/rows/sharding.h"

namespace steppe::compile {

// That of `count` of the `rows` rows, which lie along `place` if that is an axis.
TensorSpec resized(TensorSpec spec, int place, std::int64_t rows, std::int64_t count);
// The node on operands that hold `count` of the rows, divided as `how` says. Null means whole.
Tensor resized(const Tensor& node, Tensors inputs, const Member* how, std::int64_t rows,
               std::int64_t count);

// Records a sharding's nodes again for a block of some of its rows.
class Block {
 public:
  // Gives the block's part of a value that is made outside it.
  using Import = std::function<Tensor(const Tensor& value, int place)>;

  Block(const Sharding& sharding, std::int64_t rows, Import import)
      : sharding_(sharding), rows_(rows), import_(std::move(import)) {}

  TensorSpec part_of(TensorSpec spec, int place) const {
    return resized(std::move(spec), place, sharding_.rows(), rows_);
  }
  void bind(const Tensor& node, const Tensor& copy) { built_.bind(node, copy); }
  void build(const Tensor& node);
  Tensor get(const Tensor& value, int place);
  Tensor result(const ShardedValue& sharded);

 private:
  Tensor make(const Tensor& value, int place);

  const Sharding& sharding_;
  std::int64_t rows_;
  Import import_;
  graph::Substitution built_;
  std::map<std::pair<std::uint64_t, int>, Tensor> values_;
  std::map<std::pair<std::uint64_t, int>, Tensor> results_;
};

}  // namespace steppe::compile
