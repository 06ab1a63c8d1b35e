"""`tf.saved_model.load`. It runs none of the file's code, as the file holds only graphs."""

import contextlib
import functools
import inspect
import os
from typing import Any

from steppe import ExportedFunction, _engine, _tree
from steppe.tf._conversion import tensor
from steppe.tf._module import Module
from steppe.tf._shape import TensorSpec
from steppe.tf._tensor import adopt
from steppe.tf._variable import Variable
from steppe.tf.saved_model import _archive, _arguments


def load(export_dir: Any, tags: Any = None, options: Any = None) -> Any:
    with _archive.reading(os.fsdecode(export_dir)) as contents:
        exports = [
            ExportedFunction(_engine.ExportedFunction.from_bytes(x)) for x in contents.exports
        ]
        entries = sorted(
            (x for x in contents.objects if "variable" in x), key=lambda x: x["variable"]
        )
        variables = [
            Variable(value, entry["trainable"], name=entry["name"].removesuffix(":0"))
            for entry, value in zip(entries, contents.values, strict=True)
        ]
        objects = [_empty(entry, variables) for entry in contents.objects]
        for x, entry in zip(objects, contents.objects, strict=True):
            members: Any = vars(x) if isinstance(x, Loaded) else x
            for key, number in entry["children"].items():
                members[int(key) if isinstance(x, list) else key] = objects[number]
            for name, saved in entry.get("functions", {}).items():
                members[name] = LoadedFunction(saved, exports, variables)
        saved_signatures = contents.objects[0]["signatures"].items()
        objects[0].signatures = {k: Signature(x, exports, variables) for k, x in saved_signatures}
    return objects[0]


def _empty(entry: dict[str, Any], variables: list[Variable]) -> Any:
    if "variable" in entry:
        return variables[entry["variable"]]
    if "length" in entry:
        return [None] * entry["length"]
    return Loaded() if "functions" in entry else {}


class Loaded(Module):
    """A loaded object, with the variables, functions and parts of the one that was saved."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if "__call__" not in vars(self):
            raise TypeError("This object was saved with no `__call__` that is a `tf.function`.")
        return vars(self)["__call__"](*args, **kwargs)


class LoadedFunction:
    def __init__(
        self, saved: dict[str, Any], exports: list[ExportedFunction], variables: list[Variable]
    ) -> None:
        self._saved = saved
        self._variables = [variables[i] for i in saved.get("variables", range(len(variables)))]
        self._kinds = [(kind, exports[kind["export"]]) for kind in saved.get("kinds", ())]
        self._signature = _signature_of(saved.get("parameters", []))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if "refusal" in self._saved:
            raise ValueError(self._saved["refusal"])
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        for kind, export in self._kinds:
            with contextlib.suppress(_arguments.Mismatch):
                return self._run(export, [*_arguments.matched(kind["arguments"], bound.arguments)])
        known = " and ".join(_arguments.shown(kind["arguments"]) for kind, _ in self._kinds)
        raise ValueError(f"The arguments do not match those that were saved: {known}")

    def saved_again(self, variables: list[Any], exports: list[bytes]) -> dict[str, Any]:
        """The function's entry in a new file with these variables. Its exports join `exports`."""
        places = {id(x): i for i, x in enumerate(variables)}
        if not all(id(x) in places for x in self._variables):
            raise ValueError(
                "the saved object does not hold all variables that were loaded with it"
            )
        kinds = []
        for kind, export in self._kinds:
            if (contents := export._function.to_bytes()) not in exports:
                exports.append(contents)
            kinds.append(kind | {"export": exports.index(contents)})
        return self._saved | {"kinds": kinds, "variables": [places[id(x)] for x in self._variables]}

    def _run(self, export: ExportedFunction, inputs: list[Any]) -> Any:
        results, assigned = export([*map(tensor, self._variables)], inputs)
        for number, value in assigned.items():
            variable = self._variables[int(number)]
            variable.assign(value[0] if value.ndim > variable.ndim else value)
        return adopt(results)


class Signature(LoadedFunction):
    """As in TensorFlow, it takes tensors by their names, and gives a dict."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        specs = self.structured_input_signature[1]
        given = dict(zip(specs, args, strict=False)) | kwargs
        try:
            if len(args) + len(kwargs) != len(specs):
                raise _arguments.Mismatch
            inputs = [*_arguments.matched(_arguments.outline(specs), given)]
        except _arguments.Mismatch:
            known = _arguments.shown(_arguments.outline(specs))
            raise TypeError(f"The arguments do not match the signature {known}") from None
        return _named(self._run(self._kinds[0][1], inputs))

    @functools.cached_property
    def structured_input_signature(self) -> tuple[tuple[()], dict[str, TensorSpec]]:
        kind, export = self._kinds[0]
        ports = export.inputs[len(self._variables) :]
        paths = _arguments.names(kind["arguments"])
        names = [given or path for given, path in zip(kind["names"], paths, strict=True)]
        return (), {n: TensorSpec(x.shape, x.dtype, n) for n, x in zip(names, ports, strict=True)}

    @property
    def structured_outputs(self) -> dict[str, TensorSpec]:
        export = self._kinds[0][1]
        results = _named(_tree.unflatten(export._results, export.outputs)[0])
        return {name: TensorSpec(x.shape, x.dtype, name) for name, x in results.items()}


def _signature_of(saved: list[Any]) -> inspect.Signature:
    """A default that no file could hold becomes one that matches no call."""
    parameters = []
    absent: type = inspect.Parameter.empty
    for name, kind, default in saved:
        is_positional = kind < inspect.Parameter.VAR_POSITIONAL
        otherwise = absent if is_positional else inspect.Parameter.empty
        parameters.append(inspect.Parameter(name, kind, default=(*default, otherwise)[0]))
        absent = _Unsaved if default else absent
    return inspect.Signature(parameters)


class _Unsaved:
    pass


def _named(results: Any) -> dict[str, Any]:
    if isinstance(results, dict):
        return results
    return {f"output_{i}": x for i, x in enumerate(_tree.flatten(results)[0])}
