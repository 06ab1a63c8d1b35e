"""Writing a function and its weights to a file, and running such a file."""

import functools
import importlib.util
import inspect
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, overload

import numpy as np

from steppe import _engine, _tree
from steppe._effects import kept_in_export
from steppe._engine import FormatError, Tensor, TraceError, xp
from steppe.typing import DTypeLike

Path: TypeAlias = str | os.PathLike[str]

FORMATS = ("steppe", "onnx")

# The engine knows only flat lists. How Python nests them is kept under this key of the metadata.
_NESTING = "steppe.nesting"
_MAX_DEPTH = 32
_BATCH_AXIS = -1


@dataclass(frozen=True)
class TensorSpec:
    """An input or output of an exported function. None in `shape` is a length that varies."""

    shape: Sequence[int | None]
    dtype: DTypeLike = "float32"
    name: str | None = None


class ExportedFunction:
    """A function loaded from a file. Call it like the original, or pass every input by name."""

    def __init__(self, function: _engine.ExportedFunction) -> None:
        self._function = function
        self._names = [port.name for port in function.inputs]
        self._arguments, self._results = _structures_of(function)

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        if not named:
            leaves = _tree.flatten_like(self._arguments, args, "exported function: the arguments")
        elif not args and named.keys() == set(self._names):
            leaves = [named[name] for name in self._names]
        else:
            raise TypeError(
                f"exported function: pass the inputs by position, or all of {self._names} by name"
            )
        return _tree.unflatten(self._results, self._function(leaves))

    @property
    def inputs(self) -> list[TensorSpec]:
        return [_spec_of(port) for port in self._function.inputs]

    @property
    def outputs(self) -> list[TensorSpec]:
        return [_spec_of(port) for port in self._function.outputs]

    @property
    def batch_sizes(self) -> tuple[int, ...]:
        """The batch sizes that the file has programs for. Empty if no input has a batch axis."""
        return self._function.batch_sizes

    @property
    def takes_any_batch_size(self) -> bool:
        """Whether it treats rows independently, and so can split and pad a batch."""
        return self._function.takes_any_batch_size

    @property
    def metadata(self) -> dict[str, str]:
        return {key: text for key, text in self._function.metadata.items() if key != _NESTING}

    def compile(self) -> None:
        """Compiles for every batch size now, rather than in the first calls."""
        self._function.compile()

    def save(self, path: Path) -> None:
        """Writes the function to `path`, with the current values of the variables it assigns."""
        self._function.save(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (self._function.to_bytes(),)


def load(path: Path) -> ExportedFunction:
    """Reads a file that `export` or `model.export(path, format="steppe")` wrote.

    No code from the file is run. Raises FormatError if the file is damaged, is not a steppe export,
    or is from a newer version.
    """
    return ExportedFunction(_engine.ExportedFunction.load(path))


@overload
def export(
    fn: Callable[..., Any],
    path: Path,
    *inputs: Any,
    format: Literal["steppe"] | None = None,
    batch_sizes: Iterable[int] | None = None,
    output_names: Sequence[str] | None = None,
    metadata: Mapping[str, str] | None = None,
) -> ExportedFunction: ...
@overload
def export(
    fn: Callable[..., Any],
    path: Path,
    *inputs: Any,
    format: Literal["onnx"],
    opset_version: int | None = None,
    output_names: Sequence[str] | None = None,
    metadata: Mapping[str, str] | None = None,
) -> None: ...
def export(
    fn: Callable[..., Any],
    path: Path,
    *inputs: Any,
    format: str | None = None,
    batch_sizes: Iterable[int] | None = None,
    opset_version: int | None = None,
    output_names: Sequence[str] | None = None,
    metadata: Mapping[str, str] | None = None,
) -> ExportedFunction | None:
    """Writes `fn` to a file, with the current values of the variables and tensors that it uses.

    Give one of `inputs` for each argument: a TensorSpec, an example array, or a nest of those. The
    file is written atomically. `format` is "steppe" or "onnx", and by default follows the ending of
    `path`.

    For "steppe", a spec whose first axis is None takes batches, and `fn` is traced for each of
    `batch_sizes`, by default 1, 8 and 64. An example array stands for its exact shape, unless
    `batch_sizes` is given and no spec has a None: then the first axis of every input is the batch.
    Returns the function, as `load` would.

    For "onnx", any axis of a spec may be None, and `opset_version` is 21 by default. Returns None.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"export: takes (fn, path, *inputs), but the path is {type(path).__name__}")
    format = format or format_of(path) or "steppe"
    if format not in FORMATS:
        raise ValueError(f"export: the format must be one of {FORMATS}, not {format!r}")
    if (opset_version if format == "steppe" else batch_sizes) is not None:
        misplaced = "opset_version" if format == "steppe" else "batch_sizes"
        raise TypeError(f"export: the format {format!r} takes no {misplaced}")
    sizes = _engine.DEFAULT_BATCH_SIZES if batch_sizes is None else tuple(batch_sizes)
    ports = _ports(fn, inputs, examples_are_batches=batch_sizes is not None)
    arguments = _tree.flatten(inputs)[1]
    nests: list[Any] = []

    def results(tensors: list[Tensor]) -> list[Tensor]:
        nests.append(fn(*_tree.unflatten(arguments, tensors)))
        like = _tree.flatten(nests[0])[1]
        return [xp.asarray(x) for x in _tree.flatten_like(like, nests[-1], "export: the results")]

    def flat(tensors: list[Tensor]) -> list[Tensor]:
        return kept_in_export(functools.partial(results, tensors))

    if format == "onnx":
        if importlib.util.find_spec("onnx") is None:
            raise ImportError("export: this needs the onnx package: pip install 'steppe[onnx]'")
        from steppe._onnx.model import write

        def output_names_beside_inputs() -> Sequence[str]:
            own = output_names or _distinct(_paths(nests[0], "", "output"))
            return _distinct([*(port.name for port in ports), *own])[len(ports) :]

        write(flat, path, ports, output_names_beside_inputs, metadata or {}, opset_version)
        return None

    for port in ports:
        if _BATCH_AXIS in port.shape[1:]:
            raise ValueError(
                f"export: only an input's first axis may be None, but {port.name} has shape "
                f"{_spec_of(port).shape}. Give the others lengths."
            )
    with _engine.init_scope():
        # The outputs' names and nesting are known only after a first trace.
        rows = max(1, min(sizes, default=1))
        specs = [([rows if n == _BATCH_AXIS else n for n in p.shape], p.dtype) for p in ports]
        try:
            if _engine.Trace(flat, specs).made_variables:
                raise ValueError("export: the function made a variable. Call it once first.")
        except TraceError as error:
            error.add_note("An exported function must be traceable: branch with `where` or `cond`.")
            raise
    nesting = json.dumps({"inputs": _outline(inputs), "outputs": _outline(nests[0])})
    names = list(output_names or _distinct(_paths(nests[0], "", "output")))
    function = _engine.ExportedFunction(
        flat, ports, sizes, names, {**(metadata or {}), _NESTING: nesting}
    )
    function.save(path)
    return ExportedFunction(function)


def format_of(path: Any) -> str | None:
    """The format that the path's ending names, or None."""
    return next((name for name in FORMATS if str(path).endswith(f".{name}")), None)


def _from_bytes(contents: bytes) -> ExportedFunction:
    return ExportedFunction(_engine.ExportedFunction.from_bytes(contents))


def _spec_of(port: _engine.Port) -> TensorSpec:
    shape = tuple(None if length == _BATCH_AXIS else length for length in port.shape)
    return TensorSpec(shape, port.dtype.name, port.name)


def _ports(
    fn: Callable[..., Any], inputs: Sequence[Any], examples_are_batches: bool
) -> list[_engine.Port]:
    leaves = [x if hasattr(x, "shape") else np.asarray(x) for x in _tree.flatten(inputs)[0]]
    paths = [
        path
        for name, nest in zip(_argument_names(fn, len(inputs)), inputs, strict=True)
        for path in _paths(nest, "" if len(inputs) == 1 and isinstance(nest, dict) else name, name)
    ]
    names = _distinct(
        getattr(x, "name", None) or path for x, path in zip(leaves, paths, strict=True)
    )
    shapes = [[_BATCH_AXIS if n is None else n for n in x.shape] for x in leaves]
    if examples_are_batches and not any(_BATCH_AXIS in shape for shape in shapes):
        shapes = [[_BATCH_AXIS, *shape[1:]] if shape else shape for shape in shapes]
    # TensorFlow-style dtypes are no NumPy dtypes, but have their names.
    dtypes = [getattr(x.dtype, "name", x.dtype) for x in leaves]
    return [_engine.Port(*fields) for fields in zip(names, dtypes, shapes, strict=True)]


def _argument_names(fn: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(fn).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    named = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [named[i] if i < len(named) else f"input_{i}" for i in range(count)]


def _paths(nest: Any, path: str, default: str) -> Iterator[str]:
    """A name for each leaf, such as "state.hidden" or "output_1"."""
    if isinstance(nest, dict) or hasattr(nest, "_fields"):
        for key, child in (nest if isinstance(nest, dict) else nest._asdict()).items():
            yield from _paths(child, f"{path}.{key}" if path else str(key), default)
    elif isinstance(nest, tuple | list):
        for i, child in enumerate(nest):
            yield from _paths(child, f"{path or default}_{i}", default)
    elif nest is not None:
        yield path or default


def _distinct(names: Iterable[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)


def _outline(nest: Any, depth: int = 0) -> Any:
    """The nesting as JSON's types."""
    if depth > _MAX_DEPTH:
        raise ValueError(f"export: inputs and outputs may be nested at most {_MAX_DEPTH} deep")
    if isinstance(nest, dict):
        if not all(isinstance(key, str) for key in nest):
            raise TypeError(f"export: a dict's keys must be strings, but are {list(nest)}")
        return {"dict": {key: _outline(child, depth + 1) for key, child in nest.items()}}
    if isinstance(nest, tuple | list):
        kind = "tuple" if isinstance(nest, tuple) else "list"
        return {kind: [_outline(child, depth + 1) for child in nest]}
    return None if nest is None else "tensor"


def _nest_like(outline: Any, depth: int = 0) -> Any:
    match outline:
        case None | "tensor":
            return outline
        case {"dict": dict(children)} if depth <= _MAX_DEPTH:
            return {key: _nest_like(child, depth + 1) for key, child in children.items()}
        case {"list": list(children)} if depth <= _MAX_DEPTH:
            return [_nest_like(child, depth + 1) for child in children]
        case {"tuple": list(children)} if depth <= _MAX_DEPTH:
            return tuple(_nest_like(child, depth + 1) for child in children)
    raise ValueError("it is no nest")


def _structures_of(function: _engine.ExportedFunction) -> tuple[_tree.Structure, _tree.Structure]:
    """The nesting of the arguments and of the results. Files written from C++ are flat."""
    counts = [len(function.inputs), len(function.outputs)]
    nests: list[Any] = [(0,) * counts[0], 0 if counts[1] == 1 else (0,) * counts[1]]
    if (text := function.metadata.get(_NESTING)) is not None:
        try:
            outlines = json.loads(text)
            nests = [_nest_like(outlines[key]) for key in ("inputs", "outputs")]
        except (ValueError, LookupError, TypeError, RecursionError):
            nests = []
        if [len(_tree.flatten(nest)[0]) for nest in nests] != counts or type(nests[0]) is not tuple:
            raise FormatError(f"the file's {_NESTING} does not describe its inputs and outputs")
    return _tree.flatten(nests[0])[1], _tree.flatten(nests[1])[1]
