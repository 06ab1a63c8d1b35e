// Records nodes again for one block of their rows.
#pragma once

#include <functional>
#include <map>

#include "compile/rows/sharding.h"

namespace steppe::compile {

// The spec of `count` of a value's `rows` rows. They lie along `place`, if that is an axis.
TensorSpec resized(TensorSpec spec, int place, std::int64_t rows, std::int64_t count);
// Records the node on operands that hold `count` of the rows, sharded as `how` says. With a null
// `how`, the node runs whole.
Tensor resized(const Tensor& node, Tensors inputs, const Member* how, std::int64_t rows,
               std::int64_t count);

// Records a sharding's nodes again for a block of some of its rows.
class Block {
 public:
  // Gives the block's part of a value that is computed outside the region.
  using Import = std::function<Tensor(const Tensor& value, int place)>;

  Block(const Sharding& sharding, std::int64_t rows, Import import)
      : sharding_(sharding), rows_(rows), import_(std::move(import)) {}

  TensorSpec part_of(TensorSpec spec, int place) const {
    return resized(std::move(spec), place, sharding_.rows(), rows_);
  }
  void bind(const Tensor& node, const Tensor& copy) { built_.bind(node, copy); }
  // Records a member on the block's parts of its operands.
  void build(const Tensor& node);
  // The block's part of any value, which is imported unless it is computed inside.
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
