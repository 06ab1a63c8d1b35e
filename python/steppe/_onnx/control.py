"""Loops and branches."""

from collections.abc import Callable, Sequence

from steppe._onnx.builder import Builder
from steppe._onnx.graph import Body, Node
from steppe._onnx.sizes import Shape, least
from steppe._onnx.values import INPUT, Value

# Translates what these nodes need at the builder's depth, and gives their values.
Walk = Callable[[Builder, Sequence[Node]], list[Value]]

_UNBOUNDED = 2**63 - 1


def cond(g: Builder, node: Node, walk: Walk) -> list[Value]:
    g.depth += 1
    first, second = (Body[Value]([], walk(g, body.results)) for body in node.bodies)
    g.depth, g.node = g.depth - 1, node
    count = len(first.results)
    both = g("If", g[node.inputs[0]], then_branch=first, else_branch=second, outputs=count)
    return [g.output(both, i, x.dtype, x.shape) for i, x in enumerate(first.results)]


def loop(g: Builder, node: Node, walk: Walk) -> list[Value]:
    """A scan or a while_loop, laid out as in src/graph/node.h. Its sums become further carries."""
    (body,), carries, length = node.bodies, node["carries"], node["length"]
    first_sum = carries + node["ys"]
    initial = [g[x] for x in node.inputs[:carries]]
    initial += [g.expand(g.array(0, x.dtype), x.shape) for x in body.results[first_sum:]]
    has_flag = node.op == "while_loop" and initial[0].dtype == "bool"
    steps = g.scalar(length)
    if node.op == "while_loop" and not has_flag:
        steps = g("Max", g("Min", initial[0], steps), 0)
    last = g("Sub", steps, 1)

    def parameter(dtype: str, shape: Shape = ()) -> Value:
        return Value(INPUT, [], dtype, shape, depth=g.depth)

    g.depth += 1
    turn, goes_on = parameter("int64"), parameter("bool")
    state = [parameter(x.dtype, x.shape) for x in initial]
    position = g("Sub", last, turn) if node["reverse"] else turn
    elements = [g.gather(g[x], position) for x in node.inputs[carries:]]
    g.values.update(zip(body.parameters, [*state[:carries], *elements], strict=True))
    results = walk(g, body.results)
    g.node = node
    sums = [g("Add", a, b) for a, b in zip(state[carries:], results[first_sum:], strict=True)]
    ys = results[carries:first_sum]
    flag = results[0] if has_flag else goes_on
    step = Body([turn, goes_on, *state], [flag, *results[:carries], *sums, *ys])
    g.depth -= 1

    limit = None if has_flag and length == _UNBOUNDED else steps
    starts = initial[0] if has_flag else g.array(True)
    outputs = len(state) + len(ys)
    whole = g("Loop", limit, starts, *initial, shape=(), body=step, outputs=outputs)
    final = [g.output(whole, i, x.dtype, x.shape) for i, x in enumerate(state)]
    stacks = []
    for i, y in enumerate(ys, len(state)):
        stack = g.output(whole, i, y.dtype, shape := (length, *y.shape))
        if node["reverse"]:
            bounds = [g.dims([bound]) for bound in (-1, -_UNBOUNDED, 0, -1)]
            stack = g("Slice", stack, *bounds, shape=shape)
        if node.op == "while_loop" or least(length) == 0:
            stack = _zero_padded(g, stack)
        stacks.append(stack)
    return [*final[:carries], *stacks, *final[carries:]]


def _zero_padded(g: Builder, stack: Value) -> Value:
    """Pads a loop's stacked outputs with zeros for the steps that were not taken.

    It works on the flat array, since after no step at all a runtime does not know the stack's
    shape.
    """
    flat = g("Reshape", stack, g.dims([-1]), shape=(0,))
    zeros = g.expand(g.array(0, stack.dtype), stack.shape)
    size = g("ReduceProd", g.dims(stack.shape), shape=(1,))
    taken = g("Shape", flat, dtype="int64", shape=(1,))
    rest = g("Slice", g("Reshape", zeros, g.dims([-1]), shape=(0,)), taken, size, shape=(0,))
    whole = g.concat([flat, rest], 0)
    return g("Reshape", whole, g.dims(stack.shape), shape=stack.shape, allowzero=1)


RULES = {"cond": cond, "scan": loop, "while_loop": loop}
