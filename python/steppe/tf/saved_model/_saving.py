"""`tf.saved_model.save`."""

import contextlib
import inspect
import os
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

import steppe
import steppe.numpy as xp
from keras_steppe.src.amendments.export import signature_of
from steppe import TraceError, _engine, _tree
from steppe._traces import rewriting
from steppe.tf._concrete import ConcreteFunction
from steppe.tf._function import Function
from steppe.tf._graph_gradients import TapeNeeded
from steppe.tf._open_tapes import OPEN_TAPES
from steppe.tf._shape import TensorSpec
from steppe.tf.saved_model import _archive, _arguments
from steppe.tf.saved_model._loading import Loaded, LoadedFunction
from steppe.tf.train import _graph

DEFAULT_SERVING_SIGNATURE_DEF_KEY = "serving_default"


class _AssignsInBody(BaseException):
    """A BaseException, so that no handler traces the function again in another way."""


class _Scope(keras.StatelessScope):  # type: ignore[misc]
    """A stateless scope that refuses assignments in branches and loops, which it cannot follow."""

    def __init__(self, state_mapping: Any) -> None:
        super().__init__(state_mapping)
        self._body = _engine.current_body()

    def __enter__(self) -> Any:
        OPEN_TAPES.is_saving = True
        return super().__enter__()

    def __exit__(self, *exception: object) -> None:
        OPEN_TAPES.is_saving = False
        super().__exit__(*exception)

    def add_update(self, update: Any) -> None:
        if _engine.current_body() != self._body:
            raise _AssignsInBody("it assigns a variable in a branch or a loop. Use `tf.where`")
        super().add_update(update)


def save(obj: Any, export_dir: Any, signatures: Any = None, options: Any = None) -> None:
    """Saves an object's variables and `tf.function`s in the folder `export_dir`.

    Raises if a signature or the `__call__` of `obj` cannot be saved, and warns for its other
    functions.
    """
    if not _graph.is_owner(obj):
        raise ValueError(f"save: takes a tf.Module or a Keras layer, not a {type(obj).__name__}")
    endpoints = {}
    if signatures is None and isinstance(obj, keras.Model):
        signatures = endpoints["__call__"] = inference_of(obj)
    if signatures is None:
        signatures = _default_signatures(obj)
    elif not isinstance(signatures, dict):
        signatures = {DEFAULT_SERVING_SIGNATURE_DEF_KEY: signatures}
    save_with(obj, export_dir, signatures, endpoints)


def save_with(
    root: Any, folder: Any, signatures: dict[str, Any], endpoints: dict[str, Any]
) -> None:
    """The `endpoints` become further functions of the root."""
    saver = _Saver(root)
    saver.describe_objects()
    saver.contents.objects[0]["functions"] |= {
        k: saver.function(k, x) for k, x in endpoints.items()
    }
    saver.contents.objects[0]["signatures"] = {
        key: saver.function(key, fn) for key, fn in signatures.items()
    }
    _archive.write(os.fsdecode(folder), saver.contents)


def inference_of(
    model: Any, input_signature: Any = None, keeps_names: bool = False
) -> ConcreteFunction:
    if not model.built:
        raise ValueError("The model has not been built. Call it once before it is saved.")
    leaves, structure = _tree.flatten(input_signature or signature_of(model))
    specs = [TensorSpec(x.shape, x.dtype, x.name if keeps_names else None) for x in leaves]

    def serve(inputs: Any, *more: Any) -> Any:
        options = {"training": False} if model._call_has_training_arg else {}
        return model(inputs, *more, **options)

    return ConcreteFunction(Function(serve, None), *_tree.unflatten(structure, specs))


def _default_signatures(root: Any) -> dict[str, Any]:
    """As in TensorFlow, an object's only function, if that has an input signature."""
    if isinstance(root, Loaded) and hasattr(root, "signatures"):
        return dict(root.signatures)
    functions = [*_functions_of(root).values()]
    if len(functions) == 1 and getattr(functions[0], "input_signature", None) is not None:
        return {DEFAULT_SERVING_SIGNATURE_DEF_KEY: functions[0]}
    return {}


def _functions_of(owner: Any) -> dict[str, Any]:
    members = {k: x for c in type(owner).__mro__[::-1] for k, x in vars(c).items()}
    found = {k: getattr(owner, k) for k, x in members.items() if isinstance(x, Function)}
    kinds = Function | ConcreteFunction | LoadedFunction
    own = vars(owner).items()
    return found | {k: x for k, x in own if isinstance(getattr(x, "__func__", x), kinds)}


def _calls_of(fn: Any) -> list[ConcreteFunction]:
    if isinstance(fn, ConcreteFunction):
        return [fn]
    if not isinstance(getattr(fn, "__func__", fn), Function):
        raise TypeError("it is no `tf.function`. Call it in one that has an `input_signature`")
    if not (calls := fn._concrete_functions()):
        raise ValueError("its arguments are unknown. Give it an `input_signature`, or call it")
    return list(calls)


class _Saver:
    def __init__(self, root: Any) -> None:
        self._root = root
        self._variables = [x for x in _graph.variables_under(root) if x._state is not None]
        self.contents = _archive.Contents(values=[np.asarray(x) for x in self._variables])
        # By the function and its kind of call.
        self._exported: dict[tuple[Any, str], dict[str, Any]] = {}

    def describe_objects(self) -> None:
        places = {id(x): i for i, x in enumerate(self._variables)}
        found, numbers = [self._root], {id(self._root): 0}
        for x in found:
            children = _graph.children(x)
            for child in children.values():
                if numbers.setdefault(id(child), len(found)) == len(found):
                    found.append(child)
            entry: dict[str, Any] = {"children": {k: numbers[id(c)] for k, c in children.items()}}
            if id(x) in places:
                entry |= {"variable": places[id(x)], "name": x.name, "trainable": x.trainable}
            elif isinstance(x, list | tuple):
                entry["length"] = len(x)
            elif _graph.is_owner(x):
                entry["functions"] = self._functions(x)
            self.contents.objects.append(entry)

    def _functions(self, owner: Any) -> dict[str, Any]:
        entries = {}
        for name, fn in _functions_of(owner).items():
            try:
                entries[name] = self.function(name, fn)
            except ValueError as error:
                if owner is self._root and name == "__call__":
                    raise
                if owner is self._root:
                    warnings.warn(str(error), stacklevel=5)
                entries[name] = {"refusal": str(error)}
        return entries

    def function(self, name: str, fn: Any) -> dict[str, Any]:
        try:
            if isinstance(fn, LoadedFunction):
                return fn.saved_again(self._variables, self.contents.exports)
            calls = _calls_of(fn)
            calls += [_for_any_batch(call, calls[0]) for call in calls[1:]]
            savable = [call for call in calls if _is_fixed_beyond_batch(call)]
            savable.sort(key=lambda call: all(None not in x.shape for x in _specs_of(call)))
            if not savable:
                raise ValueError(
                    "only the first axis of an input may be None. Give the others lengths, or "
                    "call it first on the shapes that it is to take"
                )
            sizes = {x.shape[0] for call in savable for x in _specs_of(call) if x.shape} - {None}
            kinds = [
                self._export(call, sizes) | {"names": [x.name for x in _specs_of(call)]}
                for call in _most_general(savable)
            ]
        except (TraceError, TypeError, ValueError, _AssignsInBody) as error:
            raise ValueError(f"The function `{name}` cannot be saved: {error}") from error
        parameters = inspect.signature(calls[0].function).parameters.values()
        return {
            "parameters": [[p.name, p.kind.value, _default(p)] for p in parameters],
            "kinds": kinds,
        }

    def _export(self, call: ConcreteFunction, sizes: set[int]) -> dict[str, Any]:
        bound = call.arguments
        bound.apply_defaults()
        outline = _arguments.outline(dict(bound.arguments))
        if (key := (call.function, repr(outline))) in self._exported:
            return self._exported[key]
        specs = [x for x in _tree.flatten(dict(bound.arguments))[0] if isinstance(x, TensorSpec)]
        if any(spec.dtype == "string" for spec in specs):
            raise ValueError('it takes strings. `model.save("model.keras")` keeps such layers')
        states = [steppe.TensorSpec(x.shape, x.dtype) for x in self.contents.values]
        inputs = [steppe.TensorSpec(x.shape, x.dtype.name) for x in specs]
        has_batches = any(None in x.shape for x in specs)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "function.steppe")
            batches = sorted({*_engine.DEFAULT_BATCH_SIZES, *sizes} - {0}) if has_batches else None
            pure = self._stateless(call.function, bound, specs)
            while not path.exists():
                with contextlib.suppress(TapeNeeded):
                    rewriting.as_needed(
                        lambda: steppe.export(pure, path, states, inputs, batch_sizes=batches)
                    )
            self.contents.exports.append(path.read_bytes())
        self._exported[key] = {
            "arguments": outline,
            "export": len(self.contents.exports) - 1,
        }
        return self._exported[key]

    def _stateless(
        self, fn: Callable[..., Any], bound: inspect.BoundArguments, specs: list[TensorSpec]
    ) -> Callable[..., Any]:
        leaves, structure = _tree.flatten(dict(bound.arguments))

        def pure(state: list[Any], inputs: list[Any]) -> Any:
            remaining = iter(inputs)
            filled = [next(remaining) if isinstance(x, TensorSpec) else x for x in leaves]
            call = inspect.BoundArguments(bound.signature, _tree.unflatten(structure, filled))
            with _Scope([*zip(self._variables, state, strict=True)]) as scope:
                before = [scope.get_current_value(x) for x in self._variables]
                results = fn(*call.args, **call.kwargs)
            if scope.state_mapping.keys() - set(map(id, self._variables)):
                raise ValueError("it assigns a variable that the saved object does not hold")
            after = map(scope.get_current_value, self._variables)
            # A counter comes once for each row, so that a batch can still be split.
            rows = next(
                (x.shape[:1] for x, s in zip(inputs, specs, strict=True) if None in s.shape), ()
            )
            return results, {
                str(i): new if new.ndim else xp.broadcast_to(new, rows)
                for i, (old, new) in enumerate(zip(before, after, strict=True))
                if new is not old
            }

        return pure


def _default(parameter: inspect.Parameter) -> list[Any]:
    """Empty if it has none that a file can hold."""
    leaves = _tree.flatten(parameter.default)[0]
    is_plain = all(isinstance(x, bool | int | float | str) for x in leaves)
    return [parameter.default] if is_plain else []


def _specs_of(call: ConcreteFunction) -> list[TensorSpec]:
    leaves = _tree.flatten(dict(call.arguments.arguments))[0]
    return [x for x in leaves if isinstance(x, TensorSpec)]


def _is_fixed_beyond_batch(call: ConcreteFunction) -> bool:
    return all(x.shape is not None and None not in x.shape[1:] for x in _specs_of(call))


def _for_any_batch(call: ConcreteFunction, declared: ConcreteFunction) -> ConcreteFunction:
    """The call with None for each first axis that is None in `declared`, if that covers it."""
    bound, specs = call.arguments, _specs_of(declared)
    if len(specs) != len(_specs_of(call)) or not all(map(_covers, specs, _specs_of(call))):
        return call
    remaining = iter(specs)

    def widened(x: Any) -> Any:
        if not isinstance(x, TensorSpec):
            return x
        shape = (spec := next(remaining)).shape
        is_free = x.shape and shape and shape[0] is None
        return TensorSpec([None, *x.shape[1:]] if is_free else x.shape, x.dtype, spec.name)

    args, kwargs = _tree.map_leaves(widened, (bound.args, bound.kwargs))
    return ConcreteFunction(call.function, *args, **kwargs)


def _most_general(calls: list[ConcreteFunction]) -> list[ConcreteFunction]:
    """The calls that no earlier call in the list serves."""

    def serves(first: ConcreteFunction, second: ConcreteFunction) -> bool:
        (ours, own), (theirs, other) = (
            _tree.flatten(dict(x.arguments.arguments)) for x in (first, second)
        )
        return bool(own == other) and all(map(_covers, ours, theirs))

    return [x for i, x in enumerate(calls) if not any(serves(y, x) for y in calls[:i])]


def _covers(first: Any, second: Any) -> bool:
    if not (isinstance(first, TensorSpec) and isinstance(second, TensorSpec)):
        return bool(first == second)
    if first.shape is None or second.shape is None:
        return first.shape is None and first.dtype == second.dtype
    pairs = zip(first.shape, second.shape, strict=False)
    return first.is_compatible_with(second) and all(a is None or b is not None for a, b in pairs)
