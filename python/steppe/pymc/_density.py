"""A model's log density and other graphs as functions of a point, which record steppe's ops."""

from collections.abc import Callable
from typing import Any

from pytensor.graph.basic import Variable

from steppe._engine import Tensor, name_scope
from steppe.pymc import _graphs
from steppe.pymc import _ops as _ops
from steppe.pymc._evaluation import Evaluation, TranslationError, Value, tensor
from steppe.pymc._summing import Sum

# The transformed values of the free variables, by name.
Point = dict[str, Any]


def log_density(model: Any, point: Point) -> Tensor:
    total = Sum(_evaluation(model, point))
    _each(_graphs.terms(model), total.add)
    return total.result()


def values(model: Any, graphs: _graphs.Named, point: Point) -> dict[str, Tensor]:
    """The value of each graph at the point."""
    evaluation = _evaluation(model, point)
    return _each(graphs, lambda graph: tensor(evaluation[graph]))


def _evaluation(model: Any, point: Point) -> Evaluation:
    inputs = model.value_vars
    return Evaluation(inputs, [tensor(point[each.name], each.dtype) for each in inputs])


def _each(graphs: _graphs.Named, find: Callable[[Variable], Value]) -> dict[str, Value]:
    found = {}
    for name, graph in graphs.items():
        try:
            with name_scope(name):
                found[name] = find(graph)
        except TranslationError as error:
            raise TranslationError(f"sample: in '{name}', {error}") from None
        except Exception as error:
            error.add_note(f"This came from the model's '{name}'.")
            raise
    return found
