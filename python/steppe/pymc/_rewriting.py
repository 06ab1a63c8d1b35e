"""The part of PyTensor's rewrites that keeps a density finite, such as `log(1 + exp(x))`."""

from collections.abc import Sequence

import pytensor.tensor as pt
from pytensor.gradient import grad
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RNGConsumerOp

from steppe.pymc._evaluation import kind_of
from steppe.pymc._supports import drop_needless_checks

_COSTLY = ("Softplus", "Erfc", "Erfcx", "Log1mexp")
# The stabilising rewrites look for canonical forms. All later stages, which fuse and choose kernels
# and take most of PyTensor's time, are the engine's work.
_STAGES = ("lower_xtensor", "canonicalize", "stabilize")


def stabilised(outputs: Sequence[Variable], more: Sequence[str] = ()) -> list[Variable]:
    """A rewritten copy, on the same inputs."""
    # Random variables may remain for the sake of their shapes.
    if any(each.owner and isinstance(each.owner.op, RNGConsumerOp) for each in ancestors(outputs)):
        more = (*more, "ShapeOpt")
    graph = FunctionGraph(outputs=list(outputs), clone=True, copy_inputs=False)
    # `local_view_op` would remove `disconnected_grad`.
    rewrite_graph(graph, include=(*_STAGES, *more), exclude=["local_view_op"])
    in2out(_log_of_complement, drop_needless_checks, _switch_operands).rewrite(graph)
    return list(graph.outputs)


@node_rewriter([pt.log1p])  # type: ignore[untyped-decorator]
def _log_of_complement(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """`log1p(-1 * sigmoid(x))`, as in a logistic model. PyTensor 2 mends it in a later stage."""
    (product,) = node.inputs
    if kind_of(product) != "Mul" or len(product.owner.inputs) != 2:
        return None
    sign, chance = product.owner.inputs
    if kind_of(chance) != "Sigmoid" or not isinstance(sign, Constant) or (sign.data != -1).any():
        return None
    stable = (-pt.softplus(chance.owner.inputs[0])).astype(product.dtype)
    return [pt.broadcast_arrays(stable, sign)[0] if sign.data.size != 1 else stable]


@node_rewriter([pt.switch])  # type: ignore[untyped-decorator]
def _switch_operands(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """`switch(c, f(a), f(b))` is `f(switch(c, a, b))`, which halves a logistic model's work."""
    condition, a, b = node.inputs
    shared = _shared_function(condition, a, b)
    return [shared] if shared is not None and shared.type == node.outputs[0].type else None


def _shared_function(condition: Variable, a: Variable, b: Variable) -> Variable | None:
    """The switch of `a` and `b` with their common costly function applied once, or None."""
    kind = kind_of(a)
    if kind != kind_of(b) or kind not in (*_COSTLY, "Mul", "Neg") or a.type != b.type:
        return None
    *common, x = a.owner.inputs
    *others, y = b.owner.inputs
    if common != others:
        return None
    last = pt.switch(condition, x, y) if kind in _COSTLY else _shared_function(condition, x, y)
    return None if last is None else a.owner.op(*common, last)


def inner_graph(node: Apply, as_it_stands: bool = False) -> tuple[list[Variable], list[Variable]]:
    """The inputs and stabilised outputs of a loop's body or an `OpFromGraph`."""
    if not hasattr(node.tag, "inner_graph"):
        graph = node.op.fgraph
        # PyTensor 3's inner graphs are immutable.
        graph = graph.unfreeze() if hasattr(graph, "unfreeze") else graph
        fresh = {each: each.type() for each in graph.inputs}
        outputs = clone_replace(graph.outputs, fresh)
        node.tag.inner_graph = (
            list(fresh.values()),
            outputs if as_it_stands else stabilised(outputs),
        )
    inputs, outputs = node.tag.inner_graph
    return inputs, outputs


def gradient_graph(
    node: Apply, sources: list[int], targets: list[int]
) -> tuple[list[Variable], list[Variable]]:
    """A graph from the inputs, outputs and cotangents of `targets` to those of `sources`."""
    node = node.clone_with_new_inputs([each.type() for each in node.inputs])
    cotangents = {node.outputs[i]: node.outputs[i].type() for i in targets}
    wanted = [node.inputs[i] for i in sources]
    gradients = grad(None, wanted, known_grads=cotangents, disconnected_inputs="ignore")
    outputs = {each: each.type() for each in node.outputs}
    given = [*node.inputs, *outputs.values(), *cotangents.values()]
    return given, stabilised(clone_replace(gradients, outputs))
