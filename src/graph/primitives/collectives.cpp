// An AllReduce keeps its root in `axis`, its tag in `bits`, and its position among a program's
// collectives in `index`. The compiler may give it a second operand, which it only waits for.
#include "graph/primitives/collectives.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "graph/message.h"
#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/traverse.h"
#include "system/world.h"

namespace steppe {
namespace {

using graph::Op;

// Large enough for the network's latency not to count, and small enough for MPI's own copies.
constexpr std::int64_t kBucketBytes = std::int64_t{32} << 20;

// Positions among the values.
using Bucket = std::vector<std::size_t>;

std::vector<Bucket> buckets_of(const Tensors& values) {
  struct Open {
    std::size_t bucket;
    std::int64_t bytes;
  };
  std::vector<Bucket> buckets;
  std::map<DType, Open> open;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!values[i] || values[i].size() == 0) continue;
    const std::int64_t bytes = values[i].spec().bytes();
    auto [entry, is_new] = open.try_emplace(values[i].dtype());
    if (is_new || entry->second.bytes + bytes > kBucketBytes) {
      entry->second = {buckets.size(), 0};
      buckets.emplace_back();
    }
    entry->second.bytes += bytes;
    buckets[entry->second.bucket].push_back(i);
  }
  return buckets;
}

TensorSpec all_reduce_spec(const graph::Node& node) {
  const Op fold = node.attributes.fold;
  if (fold != Op::Identity && fold != Op::Add && fold != Op::Max && fold != Op::Min)
    throw ValueError(graph::message("all_reduce: cannot fold with ", graph::primitive(fold).name));
  if (is_half(node.inputs[0].dtype())) throw DTypeError("all_reduce: takes no 16-bit floats");
  return node.inputs[0].spec();
}

// The gradient of the sum of all ranks' targets.
Tensor all_reduce_gradient(const graph::Backward& b) {
  if (b.operand != 0) return {};
  const auto sum = [&](const Tensor& x) {
    return prim::all_reduce(Op::Add, x, 0, ~b.attributes.bits);
  };
  Tensor total = sum(b.cotangent);
  if (b.attributes.fold == Op::Add) return total;
  if (b.attributes.fold == Op::Identity) {
    // Only the root gets the sum. The others multiply it by 0, which no rule removes, because every
    // rank must take part in the sum.
    return prim::mul(total, prim::full_like(total, system::rank() == b.attributes.axis ? 1 : 0));
  }
  const Tensor is_chosen = prim::cast(prim::equal(b.input(), b.output), total.dtype());
  return prim::mul(is_chosen, prim::div(total, sum(is_chosen)));
}

}  // namespace

Tensor prim::all_reduce(Op fold, const Tensor& x, int root, std::uint64_t tag) {
  const Tensor sent = is_half(x.dtype()) ? cast(x, DType::Float32) : x;
  return cast(graph::record(Op::AllReduce, {sent}, {.axis = root, .fold = fold, .bits = tag}),
              x.dtype());
}

Tensors prim::all_reduce(Op fold, const Tensors& values, int root, std::uint64_t tag) {
  Tensors results = values;
  for (const Bucket& bucket : buckets_of(values)) {
    Tensors parts;
    std::uint64_t own_tag = tag;
    for (const std::size_t i : bucket) {
      parts.push_back(reshape(values[i], {values[i].size()}));
      own_tag = system::stable_hash(to_string(values[i].shape()), own_tag);
    }
    const Tensor whole = all_reduce(fold, concat(parts, 0), root, own_tag);
    std::int64_t start = 0;
    for (const std::size_t i : bucket) {
      results[i] = reshape(slice_axis(whole, 0, start, values[i].size()), values[i].shape());
      start += values[i].size();
    }
  }
  return results;
}

namespace graph {

Collective::Collective(const Node& node)
    : spec_(node.spec),
      fold_(node.attributes.fold),
      root_(node.attributes.axis),
      tag_(node.attributes.bits + node.attributes.index),
      text_(fold_ == Op::Identity
                ? message("a broadcast of ", spec_, " from rank ", root_)
                : message("an all-reduce of ", spec_, " by ", primitive(fold_).name)) {}

void Collective::operator()(const std::byte* from, std::byte* to) const {
  using system::Combine;
  if (fold_ == Op::Identity) {
    std::memmove(to, from, spec_.bytes());
    return system::broadcast({text_, tag_}, to, spec_.bytes(), root_);
  }
  system::all_reduce({text_, tag_}, from, to, element_count(spec_.shape), spec_.dtype,
                     fold_ == Op::Add   ? Combine::Sum
                     : fold_ == Op::Max ? Combine::Max
                                        : Combine::Min);
}

bool communicates(const Node& node) {
  return node.op == Op::AllReduce ||
         std::ranges::any_of(node.attributes.bodies, [](const auto& body) {
           return std::ranges::any_of(sorted_nodes(body->results), [](const Tensor& inner) {
             return communicates(*key(inner));
           });
         });
}

void define_collectives(PrimitiveTable& table) {
  table[Op::AllReduce] = {
      .name = "all_reduce",
      .spec = all_reduce_spec,
      .reference = [](const Node& node, const Arrays& inputs,
                      const Array& out) { Collective{node}(inputs[0].data(), out.data()); },
      .gradient = all_reduce_gradient,
      .coding = {.fields = field::kFold}};
}

}  // namespace graph
}  // namespace steppe
