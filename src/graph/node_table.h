// Sets of nodes, and maps from them. Every pass looks up every node, so they are flat hash tables.
// They iterate in the order of insertion, and references to their entries stay valid as they grow.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <initializer_list>
#include <iterator>
#include <stdexcept>
#include <tuple>
#include <utility>
#include <vector>

namespace steppe::graph {

struct Node;

// An entry is a node's address, or a pair that starts with one.
template <class Entry>
class NodeTable {
  static constexpr std::uint32_t kNone = ~std::uint32_t{0};

  template <class Table, class Seen>
  class Iterator {
   public:
    using iterator_category = std::forward_iterator_tag;
    using value_type = Entry;
    using difference_type = std::ptrdiff_t;
    using pointer = Seen*;
    using reference = Seen&;

    Iterator() = default;
    Iterator(Table* table, std::uint32_t position) : table_(table), position_(position) {}

    Seen& operator*() const { return table_->entries_[position_]; }
    Seen* operator->() const { return &**this; }
    Iterator& operator++() { return *this = {table_, table_->first_from(position_ + 1)}; }
    Iterator operator++(int) { return std::exchange(*this, ++Iterator(*this)); }
    bool operator==(const Iterator& other) const { return position_ == other.position_; }

   private:
    Table* table_ = nullptr;
    std::uint32_t position_ = kNone;
  };

 public:
  using value_type = Entry;
  using iterator = Iterator<NodeTable, Entry>;
  using const_iterator = Iterator<const NodeTable, const Entry>;

  iterator begin() { return {this, first_from(0)}; }
  iterator end() { return {this, kNone}; }
  const_iterator begin() const { return {this, first_from(0)}; }
  const_iterator end() const { return {this, kNone}; }
  std::size_t size() const { return keys_.empty() ? 0 : keys_.size() - erased_; }
  bool empty() const { return size() == 0; }

  iterator find(const Node* node) { return {this, position_of(node)}; }
  const_iterator find(const Node* node) const { return {this, position_of(node)}; }
  bool contains(const Node* node) const { return position_of(node) != kNone; }

  // Returns how many entries it removed.
  std::size_t erase(const Node* node) {
    const std::uint32_t position = position_of(node);
    if (position == kNone) return 0;
    entries_[position] = Entry();
    keys_[position] = erased_key();
    ++erased_;
    return 1;
  }
  void clear() { *this = NodeTable(); }

  void reserve(std::size_t count) {
    if (2 * count <= slots_.size()) return;
    std::size_t length = 16;
    while (length < 2 * count) length *= 2;
    slots_.assign(length, kNone);
    for (std::uint32_t i = 0; i < keys_.size(); ++i) {
      if (keys_[i] != erased_key()) slots_[slot_of(keys_[i])] = i;
    }
  }

 protected:
  // Makes the entry of `parts`, unless the node has one.
  template <class... Parts>
  std::pair<iterator, bool> add(const Node* node, Parts&&... parts) {
    if (2 * keys_.size() >= slots_.size()) reserve(2 * keys_.size() + 1);
    std::uint32_t& position = slots_[slot_of(node)];
    if (position != kNone) return {{this, position}, false};
    entries_.emplace_back(std::forward<Parts>(parts)...);
    keys_.push_back(node);
    position = static_cast<std::uint32_t>(keys_.size() - 1);
    return {{this, position}, true};
  }

 private:
  // No node has this address. An erased entry keeps its slot, so that searches go on past it.
  static const Node* erased_key() { return reinterpret_cast<const Node*>(&kNone); }

  // The slot that holds the node, or else the empty slot that it would take.
  std::size_t slot_of(const Node* node) const {
    std::size_t slot = reinterpret_cast<std::uintptr_t>(node) * 0x9E3779B97F4A7C15 >> 32;
    for (const std::size_t mask = slots_.size() - 1;; ++slot) {
      slot &= mask;
      if (slots_[slot] == kNone || keys_[slots_[slot]] == node) return slot;
    }
  }

  std::uint32_t position_of(const Node* node) const {
    return slots_.empty() ? kNone : slots_[slot_of(node)];
  }

  std::uint32_t first_from(std::uint32_t position) const {
    while (position < keys_.size() && keys_[position] == erased_key()) ++position;
    return position < keys_.size() ? position : kNone;
  }

  // An open-addressing table of positions in `keys_` and `entries_`. At most half of its slots are
  // taken.
  std::vector<std::uint32_t> slots_;
  std::vector<const Node*> keys_;
  std::deque<Entry> entries_;
  std::size_t erased_ = 0;
};

class NodeSet : public NodeTable<const Node*> {
 public:
  NodeSet() = default;
  NodeSet(std::initializer_list<const Node*> nodes) { insert(nodes.begin(), nodes.end()); }

  std::pair<iterator, bool> insert(const Node* node) { return add(node, node); }
  template <class Position>
  void insert(Position first, Position last) {
    for (; first != last; ++first) insert(*first);
  }
};

template <class Value>
class NodeMap : public NodeTable<std::pair<const Node*, Value>> {
 public:
  NodeMap() = default;
  NodeMap(std::initializer_list<std::pair<const Node*, Value>> entries) {
    for (const auto& entry : entries) emplace(entry.first, entry.second);
  }

  template <class... Arguments>
  auto try_emplace(const Node* node, Arguments&&... arguments) {
    return this->add(node, std::piecewise_construct, std::forward_as_tuple(node),
                     std::forward_as_tuple(std::forward<Arguments>(arguments)...));
  }
  template <class Given = Value>
  auto emplace(const Node* node, Given&& value) {
    return try_emplace(node, std::forward<Given>(value));
  }
  Value& operator[](const Node* node) { return try_emplace(node).first->second; }

  Value& at(const Node* node) { return const_cast<Value&>(std::as_const(*this).at(node)); }
  const Value& at(const Node* node) const {
    const auto found = this->find(node);
    if (found == this->end()) throw std::out_of_range("steppe lost a node, please report it");
    return found->second;
  }
};

}  // namespace steppe::graph
