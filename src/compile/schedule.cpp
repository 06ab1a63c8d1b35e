#include "compile/schedule.h"

#include <algorithm>
#include <map>
#include <utility>

#include "graph/traverse.h"

namespace steppe::compile {
namespace {

using graph::key;
using graph::Op;

// Whether the node is a Cond that cannot fail and may return an operand unchanged, like one that
// may skip an optimizer's step. Such a Cond can write variables in place only after all that can
// fail.
bool is_update(const Tensor& node) {
  const auto keeps_operand = [](const auto& branch) {
    return std::ranges::any_of(branch->results,
                               [](const Tensor& x) { return x->op == Op::Parameter; });
  };
  return node->op == Op::Cond && !graph::can_fail(*key(node)) &&
         std::ranges::any_of(node->attributes.bodies, keeps_operand);
}

// Works from the results back: a node is ready once all its users have their places.
class Scheduler {
 public:
  explicit Scheduler(const graph::Graph& graph) {
    const Tensors nodes = graph::sorted_nodes(graph.results);
    users_left_ = graph::count_uses(nodes, {});
    for (const Tensor& node : nodes) {
      if (users_left_[key(node)] != 0) continue;
      unused_.insert(key(node));
      make_ready(node);
    }
  }

  std::vector<Tensors> run(bool updates_last) {
    Tensors last_scatters;
    while (updates_last && place_free_nodes()) {
      const auto found = std::find_if(others_.begin(), others_.end(), [&](const auto& entry) {
        return entry.second->op == Op::Scatter ? unused_.contains(key(entry.second))
                                               : is_update(entry.second);
      });
      if (found == others_.end()) break;
      const Tensor update = found->second;
      if (update->op == Op::Scatter) last_scatters.push_back(update);
      others_.erase(found);
      place({update});
    }
    for (bool in_tail = updates_last; place_free_nodes();) {
      in_tail = in_tail && !elementwise_.empty();
      auto group = in_tail ? largest_group() : latest_group();
      const bool other_is_later =
          !others_.empty() &&
          (group == elementwise_.end() || others_.rbegin()->first > group->second.rbegin()->first);
      if (!in_tail && other_is_later) {
        place({take_latest(others_)});
      } else {
        place_group(group);
      }
    }
    std::reverse(order_.begin(), order_.end());
    if (!last_scatters.empty()) advance_indices(last_scatters);
    return std::move(order_);
  }

 private:
  using Ready = std::map<std::uint64_t, Tensor>;
  using Groups = std::map<Shape, Ready>;

  static Tensor take_latest(Ready& ready) {
    return std::move(ready.extract(std::prev(ready.end())).mapped());
  }

  void make_ready(const Tensor& node) {
    const bool is_free = graph::is_view(node->op) || node->op == Op::Result || node->inputs.empty();
    Ready& ready = is_free                           ? free_
                   : graph::is_elementwise(node->op) ? elementwise_[node.shape()]
                                                     : others_;
    ready.emplace(node->id, node);
  }

  void release_inputs(const Tensor& node) {
    for (const Tensor& input : node->inputs) {
      if (--users_left_[key(input)] == 0) make_ready(input);
    }
  }

  void place(Tensors nodes) {
    release_inputs(nodes[0]);
    order_.push_back(std::move(nodes));
  }

  // Returns whether any other node is left.
  bool place_free_nodes() {
    while (!free_.empty()) place({take_latest(free_)});
    return !elementwise_.empty() || !others_.empty();
  }

  // Views are not placed until the group is complete, so a chain never reads its own values through
  // a view.
  void place_group(Groups::iterator ready) {
    Tensors group;
    while (!ready->second.empty()) {
      group.push_back(take_latest(ready->second));
      release_inputs(group.back());
    }
    elementwise_.erase(ready);
    std::reverse(group.begin(), group.end());
    order_.push_back(std::move(group));
  }

  // Moves the Scatters' indices ahead, so that they can be checked early. Nodes without inputs go
  // to the start, and views to just after the value that they show.
  void advance_indices(const Tensors& scatters) {
    graph::NodeSet moved;
    // The nodes to place just after each value. Those for the start are under null.
    graph::NodeMap<Tensors> followers;
    for (const Tensor& scatter : scatters) {
      for (Tensor value = scatter->inputs[1];
           value && (graph::is_view(value->op) || value->inputs.empty());) {
        const Tensor source = value->inputs.empty() ? Tensor() : value->inputs[0];
        if (moved.insert(key(value)).second) followers[key(source)].push_back(value);
        value = source;
      }
    }
    const auto place_followers = [&](Tensors placed) {
      for (std::size_t i = 0; i < placed.size(); ++i) {
        const auto found = followers.find(key(placed[i]));
        for (const Tensor& follower : found != followers.end() ? found->second : Tensors()) {
          order_.push_back({follower});
          placed.push_back(follower);
        }
      }
    };
    const std::vector<Tensors> entries = std::exchange(order_, {});
    place_followers({Tensor()});
    for (const Tensors& entry : entries) {
      if (moved.contains(key(entry[0]))) continue;
      order_.push_back(entry);
      place_followers(entry);
    }
  }

  Groups::iterator largest_group() {
    return std::max_element(elementwise_.begin(), elementwise_.end(), [](auto& a, auto& b) {
      return element_count(a.first) < element_count(b.first);
    });
  }

  Groups::iterator latest_group() {
    return std::max_element(elementwise_.begin(), elementwise_.end(), [](auto& a, auto& b) {
      return a.second.rbegin()->first < b.second.rbegin()->first;
    });
  }

  graph::NodeMap<int> users_left_;
  graph::NodeSet unused_;
  Ready free_;
  Ready others_;
  Groups elementwise_;
  std::vector<Tensors> order_;
};

}  // namespace

std::vector<Tensors> schedule(const graph::Graph& graph, bool updates_last) {
  return Scheduler(graph).run(updates_last);
}

}  // namespace steppe::compile
