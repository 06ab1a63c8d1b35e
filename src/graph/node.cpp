#include "graph/node.h"

#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "graph/attribute_pool.h"
#include "graph/context.h"
#include "graph/element_types.h"
#include "graph/labels.h"
#include "graph/message.h"
#include "graph/pending.h"
#include "graph/primitive.h"
#include "graph/state_lock.h"
#include "graph/where_recorded.h"

namespace steppe::graph {
namespace {

std::atomic<std::uint64_t> node_count = 0;

// Frees whatever only `inputs` kept alive, with a work list: a long chain must not recurse.
void release(Tensors inputs) {
  while (!inputs.empty()) {
    const Tensor input = std::move(inputs.back());
    inputs.pop_back();
    --input->uses;
    if (is_unshared(input.node())) {
      for (Tensor& next : input->inputs) inputs.push_back(std::move(next));
      input->inputs.clear();
    }
  }
}

void check_size(std::string_view name, const TensorSpec& spec) {
  // Leaves room for sums of sizes in 64 bits, and is beyond any machine's memory.
  constexpr double kMaxElements = 0x1p56;
  if (spec.shape.size() > kMaxRank) {
    throw ShapeError(message(name, ": shape ", spec.shape, " has over ", kMaxRank, " axes"));
  }
  double count = 1;
  for (const std::int64_t length : spec.shape) {
    if (length < 0) throw ShapeError(message(name, ": shape ", spec.shape, " is negative"));
    count *= static_cast<double>(std::max<std::int64_t>(length, 1));
  }
  if (count > kMaxElements) {
    throw ShapeError(message(name, ": shape ", spec.shape, " has over 2^56 elements"));
  }
}

Tensor record_sharing(Op op, Tensors inputs, std::shared_ptr<const Attributes> attributes) {
  const Primitive& rules = primitive(op);
  for (const Tensor& input : inputs) {
    if (!input) throw ValueError(message(rules.name, ": an operand is an empty Tensor"));
  }
  Tensor node(std::make_shared<Node>(op, std::move(inputs), std::move(attributes)));
  if (has_several_results(op)) {
    node->results = rules.result_specs(*node.node());
    for (const TensorSpec& spec : node->results) check_size(rules.name, spec);
  } else {
    node->spec = rules.spec(*node.node());
    check_size(rules.name, node->spec);
  }
  node->label = label_for_new_node();
  note_op_site(*node.node());
  announce(node);
  return node;
}

}  // namespace

Node::Node(Op op, Tensors inputs, std::shared_ptr<const Attributes> attributes)
    : op(op),
      inputs(std::move(inputs)),
      shared_attributes(std::move(attributes)),
      id(node_count++) {
  symbolic = op == Op::Parameter;
  bool risky = can_fail(*this);
  for (const Tensor& input : this->inputs) {
    ++input->uses;
    symbolic = symbolic || input->symbolic;
    risky = risky || input->may_fail;
  }
  may_fail.store(risky, std::memory_order_relaxed);
}

Node::~Node() { release(std::move(inputs)); }

void Node::settle(std::shared_ptr<Storage> value) {
  op = Op::Data;
  storage = std::move(value);
  may_fail = false;
  release(std::exchange(inputs, {}));
}

void Node::settle_failed(std::exception_ptr error) {
  failure = std::move(error);
  settle(nullptr);
  may_fail = true;
}

bool can_fail(const Node& node) {
  // A loop of more steps than this may have to be interrupted.
  constexpr std::int64_t kLongLoop = std::int64_t{1} << 20;
  if (primitive(node.op).index_range != nullptr) return !node.attributes.in_range;
  // A print counts as failing, because like an error it may not be delayed past its statement.
  if (node.op == Op::Print || node.attributes.scan.length > kLongLoop) return true;
  return std::ranges::any_of(node.attributes.bodies, [](const auto& body) {
    return std::ranges::any_of(body->results, [](const Tensor& x) { return x->may_fail.load(); });
  });
}

std::uint64_t next_node_id() { return node_count; }

const std::string* intern(const std::string& text) {
  constexpr std::size_t kMaxBytes = std::size_t{4} << 20;
  constexpr std::size_t kEntryBytes = 64;
  const BriefLock lock;
  static auto* const texts = new std::unordered_set<std::string>{"unnamed"};
  static std::size_t bytes = 0;
  if (const auto found = texts->find(text); found != texts->end()) return &*found;
  // A program that makes ever new labels nearly always numbers them, so dropping the digits ends
  // the growth.
  std::string kept = text;
  if (bytes > kMaxBytes) std::erase_if(kept, [](char c) { return c >= '0' && c <= '9'; });
  if (bytes > 2 * kMaxBytes && !texts->contains(kept)) kept = "unnamed";
  const auto [entry, is_new] = texts->insert(std::move(kept));
  if (is_new) bytes += entry->size() + kEntryBytes;
  return &*entry;
}

Tensor record(Op op, Tensors inputs) {
  // The pointer has no control block, so threads do not contend for a reference count.
  static const auto* const defaults = new Attributes;
  return record_sharing(op, std::move(inputs), {std::shared_ptr<void>(), defaults});
}

Tensor record(Op op, Tensors inputs, Attributes attributes) {
  static auto* const pool = new AttributePool;
  return record_sharing(op, std::move(inputs), pool->share(std::move(attributes)));
}

Tensor result_of(const Tensor& node, int index) {
  return record(Op::Result, {node}, {.index = index});
}

Tensors record_results(Op op, Tensors inputs, Attributes attributes) {
  const Tensor node = record(op, std::move(inputs), std::move(attributes));
  Tensors results;
  for (int i = 0; i < node->results.size(); ++i) results.push_back(result_of(node, i));
  return results;
}

Tensor record_like(const Tensor& node, Tensors inputs) {
  const LabelScope label(node->label);
  return record_sharing(node->op, std::move(inputs), node->shared_attributes);
}

Tensor record_like(const Tensor& node, Tensors inputs, Attributes attributes) {
  const LabelScope label(node->label);
  return record(node->op, std::move(inputs), std::move(attributes));
}

Tensor parameter(const TensorSpec& spec) {
  return record(Op::Parameter, {}, {.dtype = spec.dtype, .shape = spec.shape});
}

Tensors parameters_like(const Tensors& tensors) {
  Tensors parameters;
  for (const Tensor& tensor : tensors) parameters.push_back(parameter(tensor.spec()));
  return parameters;
}

Tensor data(Array array) {
  Tensor node = record(Op::Data, {}, {.dtype = array.spec.dtype, .shape = array.spec.shape});
  node->storage = std::move(array.storage);
  return node;
}

std::vector<TensorSpec> specs_of(const Tensors& tensors) {
  std::vector<TensorSpec> specs;
  for (const Tensor& tensor : tensors) specs.push_back(tensor.spec());
  return specs;
}

std::optional<double> known_fill(const Tensor& x) {
  const Node* node = x.node().get();
  while (is_view(node->op)) node = node->inputs[0].node().get();
  if (node->op != Op::Constant) return std::nullopt;
  return visit_dtype(node->spec.dtype, [&](auto element) {
    std::memcpy(&element, &node->attributes.bits, sizeof element);
    return convert<double>(element);
  });
}

}  // namespace steppe::graph
