"""Names the values, and writes the model's file."""

import hashlib
import itertools
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from steppe._engine import Port, Tensor
from steppe._onnx.builder import element_type
from steppe._onnx.fused_integers import FOUR_BIT_DEFINITION, FOUR_BIT_DOMAIN
from steppe._onnx.graph import Body, in_order
from steppe._onnx.sizes import Dim, Size
from steppe._onnx.trials import Program, Trials
from steppe._onnx.values import ARRAY, INPUT, OUTPUT, Value
from steppe.typing import Array

DEFAULT_OPSET = 21
_OLDEST_OPSET = 13
_FIRST_IR_WITH_FUNCTIONS = 8
# A protocol buffer holds under 2 GiB. Weights beyond this go into a second file.
MOST_INLINE_BYTES = 2**31 - 2**26
# A page. Smaller arrays always stay in the model's own file.
_LEAST_EXTERNAL_BYTES = 1 << 12


def write(
    fn: Callable[[list[Tensor]], list[Tensor]],
    path: str | os.PathLike[str],
    inputs: Sequence[Port],
    output_names: Callable[[], Sequence[str]],
    metadata: Mapping[str, str],
    opset: int | None,
) -> None:
    """`output_names` is called once `fn` has been traced."""
    opset, newest = DEFAULT_OPSET if opset is None else opset, onnx.defs.onnx_opset_version()
    if not isinstance(opset, int) or not _OLDEST_OPSET <= opset <= newest:
        raise ValueError(
            f"export: opset_version must be from {_OLDEST_OPSET} to {newest}, not {opset!r}"
        )
    trials = Trials(fn, inputs)
    program = trials.program(opset)
    names, count = list(output_names()), len(program.graph.results)
    if count == 0:
        raise ValueError("export: the function returns no tensor")
    if len(names) != count or len({*names, *(port.name for port in inputs)}) < count + len(inputs):
        raise ValueError(f"export: {count} outputs need a name of their own each, but got {names}")
    writer = _Writer(trials, [port.name for port in inputs], names)
    graph = writer.main_graph(program)
    imports = [helper.make_opsetid("", opset)]
    model = helper.make_model(graph, opset_imports=imports, producer_name="steppe")
    # The oldest IR version that has the opset, so that older runtimes load the model.
    model.ir_version = helper.find_min_ir_version_for(imports)
    if FOUR_BIT_DOMAIN in writer.domains:
        header = f'<domain: "{FOUR_BIT_DOMAIN}", opset_import: ["": {opset}]>'
        model.functions.append(onnx.parser.parse_function(header + FOUR_BIT_DEFINITION))
        model.opset_import.append(helper.make_opsetid(FOUR_BIT_DOMAIN, 1))
        model.ir_version = max(model.ir_version, _FIRST_IR_WITH_FUNCTIONS)
    helper.set_model_props(model, dict(metadata))
    _save(model, writer.arrays, Path(path))


class _Writer:
    def __init__(self, trials: Trials, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        self._trials, self._inputs, self._outputs = trials, inputs, outputs
        self._names: dict[Value, list[str]] = {}
        self._numbers = itertools.count()
        self._by_content: dict[Any, str] = {}
        self.arrays: dict[str, Array] = {}
        self.domains: set[str] = set()

    def main_graph(self, program: Program) -> onnx.GraphProto:
        known = program.formulas.known.items()
        sizes = {size: self._trials.name_of(at) for size, at in known if isinstance(at, int)}
        graph = self._program(program, self._outputs, sizes)
        pairs = zip(self._inputs, program.graph.parameters, strict=True)
        graph.input.extend(_declared(name, x, sizes) for name, x in pairs)
        return graph

    def _fresh(self, label: str) -> str:
        name = f"{label}_{next(self._numbers)}"
        return self._fresh(label) if name in self._inputs or name in self._outputs else name

    def _program(
        self, program: Program, outputs: Sequence[str], sizes: Mapping[Size, str]
    ) -> onnx.GraphProto:
        """An If chooses between the graph of each special size and the general graph."""
        general = program.graph
        self._names |= {x: [name] for x, name in zip(general.parameters, self._inputs, strict=True)}
        if not program.special_sizes:
            return self._graph(Body([], general.results), 0, outputs, sizes)
        ((position, size), own), *rest = program.special_sizes.items()
        if [x.dtype for x in own.graph.results] != [x.dtype for x in general.results]:
            name = self._trials.name_of(position)
            raise ValueError(f"export: the function has other outputs where {name} is {size}")
        index, axis = self._trials.groups[position][0]
        shape, length, is_own = map(self._fresh, ("shape", "length", "is_special_size"))
        first, second = (
            self._program(each, [self._fresh("result") for _ in outputs], {})
            for each in (own, Program(general, program.formulas, dict(rest)))
        )
        nodes = [
            helper.make_node("Shape", [self._inputs[index]], [shape]),
            helper.make_node("Gather", [shape, self._array(np.array(axis))], [length]),
            helper.make_node("Equal", [length, self._array(np.array(size))], [is_own]),
            helper.make_node("If", [is_own], outputs, then_branch=first, else_branch=second),
        ]
        declared = [_declared(n, x, sizes) for n, x in zip(outputs, general.results, strict=True)]
        return helper.make_graph(nodes, self._fresh("graph"), [], declared)

    def _graph(
        self, body: Body[Value], depth: int, outputs: Sequence[str], sizes: Mapping[Size, str]
    ) -> onnx.GraphProto:
        self._names |= {x: [self._fresh("carry")] for x in body.parameters}
        wanted = dict(zip(body.results, outputs, strict=True))
        nodes = []
        for value in in_order(body.results, depth):
            if value.depth > depth or value.op == INPUT:
                continue
            if value.op == ARRAY:
                self._names[value] = [self._array(value.attributes["array"])]
            elif value.op == OUTPUT:
                self._names[value] = [self._names[value.first][value.attributes["index"]]]
            else:
                nodes.append(self._node(value, wanted.get(value)))
        for result, name in zip(body.results, outputs, strict=True):
            if self._names[result] != [name]:
                nodes.append(helper.make_node("Identity", self._names[result], [name]))
        inputs = [_declared(self._names[x][0], x, sizes) for x in body.parameters]
        declared = [_declared(n, x, sizes) for n, x in zip(outputs, body.results, strict=True)]
        return helper.make_graph(nodes, self._fresh("graph"), inputs, declared)

    def _node(self, value: Value, output: str | None) -> onnx.NodeProto:
        attributes = dict(value.attributes)
        label = f"{value.label}/{value.op}".lstrip("/")
        outputs = [output or self._fresh(label) for _ in range(attributes.pop("outputs", 1))]
        for key, body in attributes.items():
            if isinstance(body, Body):
                results = [self._fresh("result") for _ in body.results]
                attributes[key] = self._graph(body, value.depth + 1, results, {})
        self._names[value] = outputs
        self.domains.add(attributes.get("domain", ""))
        inputs = [self._names[x][0] if x else "" for x in value.inputs]
        return helper.make_node(value.op, inputs, outputs, self._fresh(label), **attributes)

    def _array(self, array: Array) -> str:
        """The name of an initialiser with this content. Equal arrays are stored once."""
        key = array.dtype, array.shape, hashlib.sha256(_bytes_of(array)).digest()
        if key not in self._by_content:
            self._by_content[key] = name = self._fresh("array")
            self.arrays[name] = array
        return self._by_content[key]


def _bytes_of(array: Array) -> Any:
    return np.ascontiguousarray(array).reshape(-1).view("uint8").data


def _declared(name: str, x: Value, sizes: Mapping[Size, str]) -> onnx.ValueInfoProto:
    def shown(dim: Dim) -> int | str | None:
        return sizes.get(dim) if isinstance(dim, Size) else dim

    return helper.make_tensor_value_info(name, element_type(x.dtype), list(map(shown, x.shape)))


def _save(model: onnx.ModelProto, arrays: Mapping[str, Array], path: Path) -> None:
    """Nothing at the path changes until all is written and ONNX's checker has passed it."""
    path = Path(os.path.realpath(path))
    if not path.parent.is_dir():
        raise FileNotFoundError(f"export: there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise FileExistsError(f"export: {path} is not a plain file")
    is_large = model.ByteSize() + sum(x.nbytes for x in arrays.values()) > MOST_INLINE_BYTES
    with tempfile.TemporaryDirectory(prefix=".export-", dir=path.parent) as folder:
        own, data = Path(folder, path.name), Path(folder, f"{path.name}.data")
        with open(data, "wb") as file:
            for name, array in arrays.items():
                kind = element_type(array.dtype)
                tensor = model.graph.initializer.add(name=name, data_type=kind, dims=array.shape)
                if not is_large or array.nbytes < _LEAST_EXTERNAL_BYTES:
                    tensor.raw_data = bytes(_bytes_of(array))
                    continue
                # On a page boundary, so that a runtime can map it.
                offset = file.seek(-file.tell() % _LEAST_EXTERNAL_BYTES, os.SEEK_CUR)
                place = {
                    "location": data.name,
                    "offset": offset,
                    "length": file.write(_bytes_of(array)),
                }
                tensor.data_location = onnx.TensorProto.EXTERNAL
                for key, text in place.items():
                    tensor.external_data.add(key=key, value=str(text))
        own.write_bytes(model.SerializeToString())
        onnx.checker.check_model(own)
        written = [data, own] if is_large else [own]
        for each in written:
            with open(each, "rb") as done:
                os.fsync(done.fileno())
        for each in written:
            each.replace(path.with_name(each.name))
