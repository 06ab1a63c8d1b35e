"""The values of an ONNX graph. Only those that an output needs are named and written."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from steppe._onnx.graph import Body
from steppe._onnx.sizes import Shape

# The values of `op` that are not ONNX operators.
INPUT = "input"  # An input of the graph or of a body.
ARRAY = "array"  # An initialiser, in the attribute "array".
OUTPUT = "output"  # The output at "index" of an operator that has several.
FAULT = "fault"  # What cannot be written. The attribute "error" makes the exception.


@dataclass(eq=False, repr=False, slots=True)
class Value:
    op: str
    # None for an optional input that is left out.
    inputs: Sequence["Value | None"]
    dtype: str
    shape: Shape
    attributes: dict[str, Any] = field(default_factory=dict)
    label: str = ""
    depth: int = 0

    def needs(self) -> Sequence["Value"]:
        bodies = [each for each in self.attributes.values() if isinstance(each, Body)]
        return [*filter(None, self.inputs), *(x for body in bodies for x in body.results)]

    @property
    def first(self) -> "Value":
        assert self.inputs[0] is not None
        return self.inputs[0]

    @property
    def rank(self) -> int:
        return len(self.shape)


def unexpanded(x: Value) -> Value:
    """The value before any Expand. ONNX's element-wise operators broadcast by themselves."""
    while x.op == "Expand":
        x = x.first
    return x
