#include "graph/packed_graph.h"

#include <type_traits>
#include <unordered_map>

#include "graph/attribute_fields.h"
#include "graph/context.h"
#include "graph/traverse.h"

namespace steppe::graph {
namespace {

template <class Fields, class Coder>
void code_attributes(Fields& attributes, Coder& code) {
  std::apply([&](auto&... fields) { (code(fields), ...); }, fields_of(attributes));
}

template <class T>
concept Whole = std::is_integral_v<T> || std::is_enum_v<T>;

// A number takes 7 bits a byte, from the lowest. This bit says that more follow.
constexpr std::uint64_t kMoreBytes = 128;

}  // namespace

class PackedGraph::Writer {
 public:
  explicit Writer(PackedGraph& packed) : packed_(packed) {}

  void write(const Graph& graph) {
    const Tensors nodes = joined(graph.parameters, sorted_nodes(graph.results));
    NodeMap<std::size_t> numbers;
    for (const Tensor& node : nodes) numbers.emplace(key(node), numbers.size());
    (*this)(numbers.size());
    (*this)(graph.parameters.size());
    std::size_t written = 0;
    for (const Tensor& node : nodes) {
      if (numbers.at(key(node)) != written) continue;
      ++written;
      (*this)(node->op);
      (*this)(node->label);
      write_attributes(node->attributes);
      write_numbers(node->inputs, numbers);
    }
    write_numbers(graph.results, numbers);
  }

  void operator()(Whole auto value) {
    auto rest = static_cast<std::uint64_t>(value);
    for (; rest >= kMoreBytes; rest /= kMoreBytes) {
      packed_.bytes_ += static_cast<char>(rest | kMoreBytes);
    }
    packed_.bytes_ += static_cast<char>(rest);
  }
  template <class T>
  void operator()(const std::vector<T>& values) {
    (*this)(values.size());
    for (const T& value : values) (*this)(value);
  }
  void operator()(const std::string* text) {
    const auto [found, is_new] = text_numbers_.try_emplace(text, packed_.texts_.size());
    if (is_new) packed_.texts_.push_back(text);
    (*this)(found->second);
  }
  void operator()(const std::shared_ptr<const Graph>& body) { write(*body); }
  void operator()(const std::shared_ptr<const TensorFunction>& function) {
    if (function) packed_.functions_.push_back(function);
    (*this)(function ? packed_.functions_.size() : 0);
  }

 private:
  void write_numbers(const Tensors& nodes, const NodeMap<std::size_t>& numbers) {
    (*this)(nodes.size());
    for (const Tensor& node : nodes) (*this)(numbers.at(key(node)));
  }

  // A zero and the fields, or the position of the same fields earlier on.
  void write_attributes(const Attributes& attributes) {
    std::string& bytes = packed_.bytes_;
    (*this)(0);
    const std::size_t start = bytes.size();
    code_attributes(attributes, *this);
    if (!attributes.bodies.empty()) return;
    const auto [earlier, is_new] = positions_.try_emplace(bytes.substr(start), start);
    if (is_new) return;
    bytes.resize(start - 1);
    (*this)(earlier->second);
  }

  PackedGraph& packed_;
  std::unordered_map<const std::string*, std::size_t> text_numbers_;
  std::unordered_map<std::string, std::size_t> positions_;
};

class PackedGraph::Reader {
 public:
  Reader(const PackedGraph& packed, std::size_t position) : packed_(packed), position_(position) {}

  Graph read() {
    Tensors nodes(next<std::size_t>());
    const auto parameter_count = next<std::size_t>();
    for (Tensor& node : nodes) {
      const auto op = next<Op>();
      const auto* const label = next<const std::string*>();
      Attributes attributes;
      Reader earlier(packed_, next<std::size_t>());
      code_attributes(attributes, earlier.position_ == 0 ? *this : earlier);
      node = record(op, read_numbers(nodes), std::move(attributes));
      node->label = label;
    }
    return {part_of(nodes, 0, parameter_count), read_numbers(nodes)};
  }

  template <Whole T>
  void operator()(T& value) {
    std::uint64_t total = 0;
    std::uint64_t byte = kMoreBytes;
    for (int shift = 0; byte >= kMoreBytes; shift += 7) {
      byte = static_cast<std::uint8_t>(packed_.bytes_[position_++]);
      total |= byte % kMoreBytes << shift;
    }
    value = static_cast<T>(total);
  }
  template <class T>
  void operator()(std::vector<T>& values) {
    values.resize(next<std::size_t>());
    for (T& value : values) (*this)(value);
  }
  void operator()(const std::string*& text) { text = packed_.texts_[next<std::size_t>()]; }
  void operator()(std::shared_ptr<const Graph>& body) { body = share(read()); }
  void operator()(std::shared_ptr<const TensorFunction>& function) {
    if (const auto number = next<std::size_t>()) function = packed_.functions_[number - 1];
  }

 private:
  template <class T>
  T next() {
    T value{};
    (*this)(value);
    return value;
  }

  Tensors read_numbers(const Tensors& nodes) {
    Tensors chosen(next<std::size_t>());
    for (Tensor& node : chosen) node = nodes[next<std::size_t>()];
    return chosen;
  }

  const PackedGraph& packed_;
  std::size_t position_;
};

PackedGraph::PackedGraph(const Graph& graph) {
  Writer(*this).write(graph);
  bytes_.shrink_to_fit();
}

std::string PackedGraph::fingerprint() const {
  return bytes_ +
         std::string(reinterpret_cast<const char*>(texts_.data()), texts_.size() * sizeof(void*));
}

Graph PackedGraph::unpack() const {
  const InternalScope internal;
  return Reader(*this, 0).read();
}

}  // namespace steppe::graph
