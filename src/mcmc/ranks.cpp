#include "mcmc/ranks.h"

#include "graph/prim.h"
#include "graph/traverse.h"
#include "steppe/distributed.h"

namespace steppe::mcmc {
namespace {

// Serialises a state. After a finished run, a chain is either past its warm-up or has made no
// iteration.
Tensors fields_of(const ChainState& state) {
  Tensors counts{Tensor::scalar(state.iterations), Tensor::scalar(std::ssize(state.ahead))};
  if (state.iterations == 0) return counts;
  return graph::joined(counts,
                       Tensors{Tensor::scalar(state.step_size), state.position, state.scale,
                               state.directions, state.stretches},
                       state.ahead);
}

ChainState take_state(Tensors::const_iterator& next) {
  ChainState state{(next++)->item<std::int64_t>()};
  const auto ahead = (next++)->item<std::int64_t>();
  if (state.iterations == 0) return state;
  state.step_size = (next++)->item<double>();
  for (Tensor* field : {&state.position, &state.scale, &state.directions, &state.stretches})
    *field = *next++;
  state.ahead.assign(next, next + ahead);
  next += ahead;
  return state;
}

}  // namespace

Run gather_chains(const Run& own) {
  Tensors sent = own.draws;
  for (const auto& statistic : own.statistics) sent.push_back(statistic.second);
  const std::size_t columns = sent.size();
  for (const ChainState& state : own.state) sent = graph::joined(sent, fields_of(state));

  Run all{.statistics = own.statistics};
  std::vector<Tensors> parts(columns);
  for (const Tensors& received : distributed::all_gather(sent)) {
    for (std::size_t i = 0; i < columns; ++i) parts[i].push_back(received.at(i));
    for (auto next = received.begin() + columns; next != received.end();)
      all.state.push_back(take_state(next));
  }
  for (std::size_t i = 0; i < columns; ++i) {
    const Tensor column = prim::concat(std::exchange(parts[i], {}), 0);
    evaluate({column});
    (i < own.draws.size() ? all.draws.emplace_back()
                          : all.statistics[i - own.draws.size()].second) = column;
  }
  return all;
}

}  // namespace steppe::mcmc
