#include "cpu/group_chain.h"

#include "cpu/loops.h"
#include "graph/primitive.h"

namespace steppe::cpu {
namespace {

using graph::Op;

DType working(DType dtype) { return is_half(dtype) ? DType::Float32 : dtype; }

}  // namespace

bool runs_plain(const Tensor& node) {
  return node->op != Op::Cast && node->op != Op::Bitcast &&
         kernels().elementwise(node->op, dtype_of_loop(node->op, node->inputs.back().dtype())) ==
             nullptr;
}

GroupChain::GroupChain(const Tensors& group, std::function<Place(const Tensor&)> place_of_input)
    : chain_(group[0].shape()), place_of_input_(std::move(place_of_input)) {}

GroupChain::Forms& GroupChain::forms_of(const Tensor& node) {
  const auto [found, is_input] = forms_.try_emplace(graph::key(node));
  if (is_input) found->second.own = chain_.input(place_of_input_(node));
  return found->second;
}

int GroupChain::own(const Tensor& node) {
  Forms& forms = forms_of(node);
  if (forms.own < 0) forms.own = chain_.cast(forms.wide, node.dtype());
  return forms.own;
}

int GroupChain::wide(const Tensor& node, bool rounded) {
  Forms& forms = forms_of(node);
  if (forms.wide < 0 || (rounded && forms.unrounded)) {
    forms.wide = chain_.cast(own(node), working(node.dtype()));
    forms.unrounded = false;
  }
  return forms.wide;
}

void GroupChain::compute(const Tensor& node) {
  const Op op = node->op;
  const DType dtype = node.dtype();
  if (op == Op::Bitcast) {
    const DType source = node->inputs[0].dtype();
    const int copy = chain_.apply("bitcast", cast_loop(source, source), {own(node->inputs[0])},
                                  dtype, std::nullopt);
    forms_[graph::key(node)] = {.own = copy};
    return;
  }
  std::vector<int> inputs;
  const bool is_exact = op >= Op::Equal && op <= Op::LessEqual;
  for (const Tensor& input : node->inputs) inputs.push_back(wide(input, is_exact));

  Forms forms{.unrounded = is_half(dtype)};
  if (op != Op::Cast) {
    const DType given = working(node->inputs.back().dtype()), used = dtype_of_loop(op, given);
    for (int& input : inputs) input = used == given ? input : chain_.cast(input, used);
    const int result = chain_.apply(graph::primitive(op).name, elementwise_loop(op, used), inputs,
                                    used == given ? working(dtype) : used, std::nullopt);
    forms.wide = chain_.cast(result, working(dtype));
  } else if (is_half(dtype) && !node->attributes.provisional) {
    forms = {.own = chain_.cast(inputs[0], dtype)};
  } else {
    forms.wide = chain_.cast(inputs[0], working(dtype));
  }
  forms_[graph::key(node)] = forms;
}

void GroupChain::sum(const Tensor& reduce, const Sink& sink) {
  chain_.sum(own(reduce->inputs[0]), reduce->attributes.axes, sink);
}

void GroupChain::store(const Tensor& node, const Sink& sink) {
  const DType dtype = node.dtype();
  const int value = own(node);
  if (sink.accumulates()) {
    chain_.apply("add", elementwise_loop(Op::Add, dtype), {chain_.input(sink.place), value}, dtype,
                 sink.place);
  } else if (!chain_.place_newest(value, sink.place)) {
    chain_.apply("copy", cast_loop(dtype, dtype), {value}, dtype, sink.place);
  }
}

}  // namespace steppe::cpu
