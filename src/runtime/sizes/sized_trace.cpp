#include "runtime/sizes/sized_trace.h"

#include <algorithm>
#include <cstring>

#include "graph/context.h"
#include "graph/traverse.h"
#include "runtime/evaluation.h"

namespace steppe::runtime {
namespace {

using graph::Graph;
using graph::Op;

bool has_same_state(const Replay& a, const Replay& b) {
  const auto state_of = [](const Variable& variable) { return variable.state().get(); };
  return std::ranges::equal(a.variables(), b.variables(), {}, state_of, state_of) &&
         a.captures().size() == b.captures().size() && !b.is_too_long() && !b.made_variables();
}

}  // namespace

std::shared_ptr<SizedTrace> SizedTrace::fit(const std::vector<Trace>& traces,
                                            const std::vector<Shape>& sizes) {
  const graph::StateLock lock;
  const Replay& first = traces[0].replay();
  const std::shared_ptr<SizedTrace> sized(new SizedTrace(traces[0], sizes));
  std::vector<Graph> graphs;
  std::vector<std::vector<TensorSpec>> arguments, results;
  for (const Trace& trace : traces) {
    compile::Program program = trace.replay().program();
    if (graphs.empty()) sized->updates_ = program.updates;
    if (!has_same_state(first, trace.replay()) || program.updates != sized->updates_)
      return nullptr;
    graphs.push_back(std::move(program.graph));
    arguments.push_back(trace.arguments());
    results.push_back(trace.results());
  }
  for (std::size_t i = 0; i < first.captures().size(); ++i) {
    Tensors samples;
    for (const Trace& trace : traces) samples.push_back(trace.replay().captures()[i]);
    if (!sized->fit_capture(samples)) return nullptr;
  }
  if (!sized->fit_specs(arguments, sized->arguments_) || !sized->take_numbers_out(graphs))
    return nullptr;
  sized->graph_ = SizedGraph::fit(graphs, sized->formulas_);
  return sized->graph_ && sized->fit_specs(results, sized->results_) ? sized : nullptr;
}

bool SizedTrace::fit_capture(const Tensors& samples) {
  const Tensor& first = samples[0];
  const auto all = [&](const auto& holds) { return std::ranges::all_of(samples, holds); };
  Capture& capture = captures_.emplace_back(Capture{first});
  if (all([&](const Tensor& x) { return x.is(first); })) return true;
  if (!all([&](const Tensor& x) {
        return graph::is_known(x) && !x->failure && x.spec() == first.spec();
      }))
    return false;
  const auto is_equal = [&](const Tensor& x) {
    return std::memcmp(storage_of(x)->data(), storage_of(first)->data(), x.spec().bytes()) == 0;
  };
  if (first.size() == 0 || all(is_equal)) return true;
  // Only a few elements may vary, as in a shape that was made into a tensor.
  if (first.size() > kMaxRank) return false;
  const std::int64_t size = size_of(first.dtype());
  for (std::int64_t i = 0; i < first.size(); ++i) {
    std::vector<std::uint64_t> bits(samples.size());
    for (std::size_t sample = 0; sample < samples.size(); ++sample)
      std::memcpy(&bits[sample], storage_of(samples[sample])->data() + i * size, size);
    const std::optional<SizedNumber> element = SizedNumber::fit(first.dtype(), bits, formulas_);
    if (!element) return false;
    capture.elements.push_back(*element);
  }
  return true;
}

bool SizedTrace::fit_specs(const std::vector<std::vector<TensorSpec>>& samples,
                           std::vector<Spec>& specs) {
  for (std::size_t i = 0; i < samples[0].size(); ++i) {
    Spec& spec = specs.emplace_back(Spec{samples[0][i].dtype});
    for (std::size_t axis = 0; axis < samples[0][i].shape.size(); ++axis) {
      Series series;
      for (const std::vector<TensorSpec>& sample : samples)
        series.push_back(sample.at(i).shape.at(axis));
      const std::optional<int> formula = formulas_.fit(series);
      if (!formula) return false;
      spec.shape.push_back(*formula);
    }
  }
  return true;
}

// The constants that depend on the sizes become captures, so that no pass folds them.
bool SizedTrace::take_numbers_out(std::vector<Graph>& graphs) {
  const graph::InternalScope internal;
  std::vector<Tensors> nodes;
  std::vector<graph::Substitution> copies;
  for (const Graph& each : graphs) {
    if (nodes.emplace_back(numbered_nodes(each)).size() != nodes[0].size()) return false;
    copies.emplace_back(each.parameters, each.parameters);
  }
  for (std::size_t i = 0; i < nodes[0].size(); ++i) {
    Tensors samples;
    for (const Tensors& each : nodes) samples.push_back(each[i]);
    const auto differs = [&](const Tensor& x) {
      return x->attributes.bits != samples[0]->attributes.bits;
    };
    if (samples[0]->op != Op::Constant || std::ranges::none_of(samples, differs)) continue;
    if (!fit_capture(samples)) return false;
    for (std::size_t sample = 0; sample < graphs.size(); ++sample) {
      copies[sample].bind(samples[sample], graphs[sample].parameters.emplace_back(
                                               graph::parameter(samples[0].spec())));
    }
  }
  for (std::size_t i = 0; i < graphs.size(); ++i)
    graphs[i].results = copies[i].rebuild_all(graphs[i].results);
  return true;
}

Trace SizedTrace::at(const Shape& sizes) {
  const Shape values = formulas_.at(sizes);
  const auto specs_at = [&](const std::vector<Spec>& specs) {
    std::vector<TensorSpec> made;
    for (const Spec& spec : specs) {
      Shape& shape = made.emplace_back(TensorSpec{spec.dtype}).shape;
      for (const int formula : spec.shape) shape.push_back(values[formula]);
    }
    return made;
  };
  const graph::InternalScope internal;
  Tensors captures;
  for (const auto& [value, elements] : captures_) {
    if (elements.empty()) {
      captures.push_back(value);
      continue;
    }
    const graph::Array array = graph::Array::uninitialised(value.spec());
    const std::int64_t size = size_of(value.dtype());
    for (std::int64_t i = 0; i < value.size(); ++i) {
      const std::uint64_t bits = elements[i].at(values);
      std::memcpy(array.data() + i * size, &bits, size);
    }
    captures.push_back(graph::data(array));
  }
  const auto self = shared_from_this();
  const SizedPlans::Source source = [self](const Shape& some) {
    return compile::Program{self->graph_->at(self->formulas_, self->values(some)), self->updates_};
  };
  Replay::Maker maker{[source, sizes] { return source(sizes).graph; },
                      [self, source, sizes](const Device& device) {
                        return self->plans_.compile(source, sizes, device);
                      }};
  return Trace(std::make_shared<Replay>(model_.replay(), specs_at(arguments_), specs_at(results_),
                                        std::move(captures), std::move(maker)));
}

}  // namespace steppe::runtime
