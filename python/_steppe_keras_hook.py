"""Lets `import keras` find the steppe backend, and applies the patches of Keras.

`steppe_keras.pth` imports this module in every interpreter, so it loads nothing at the top level
that Python has not loaded already. It changes Keras only if the chosen backend is steppe.

Keras 3.16 loads each backend on its list from a package `keras_<name>`, and steppe joins that list.
Keras 3.15 chooses its backend in `if` chains that end in `else: raise`, and an import of steppe's
code replaces that statement, in memory only. These and all other patches are listed in
`_steppe_keras_patches`.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import CodeType, ModuleType
    from typing import Any

    from _steppe_keras_patches import Patch

_NAME = "steppe"
_PACKAGES = ("keras", "keras_hub")
# The patches, by the module whose import applies them. It is filled on first use.
_by_module: "dict[str, list[Patch]]" = {}
# Each patch that has been applied, with each of its targets.
_applied: "set[tuple[Patch, str]]" = set()


def install() -> None:
    if _KerasFinder not in sys.meta_path:
        sys.meta_path.insert(0, _KerasFinder)


class _KerasFinder:
    @staticmethod
    def find_spec(
        name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name.partition(".")[0] not in _PACKAGES:
            return None
        if name in _PACKAGES:
            return _checked(name, path) if _chosen_backend() == _NAME else None
        from _steppe_keras_patches import CLASS, METHOD

        # Patches of classes are applied by `amend_class`.
        patches = [patch for patch in _listed_for(name) if patch.kind not in (CLASS, METHOD)]
        if not patches or _chosen_backend() != _NAME:
            return None
        patches = _needed(patches)
        return _amended(name, path, patches) if patches else None


def amend_class(cls: type) -> None:
    """Patches a layer, loss or metric class as it is defined, before any subclass is."""
    from _steppe_keras_patches import CLASS, METHOD

    for patch in _needed(_listed_for(cls.__module__)):
        for target in patch.targets.split() if patch.kind in (CLASS, METHOD) else ():
            owner, _, name = target.partition(".")
            if owner != cls.__name__ or name not in vars(cls):
                continue  # `_checked` reports a target that no class has.
            if patch.kind == CLASS:
                _function_of(patch)(cls)
            else:
                setattr(cls, name, _function_of(patch)(vars(cls)[name]))
            _applied.add((patch, target))


def check_tf_targets() -> None:
    """Fails unless Keras still has all that `steppe.tf` patches, some of it only on first use."""
    import importlib

    from _steppe_keras_patches import TF_ADD, TF_PATCHES

    for patch in _needed(TF_PATCHES):
        try:
            module = importlib.import_module(patch.module)
        except ModuleNotFoundError:
            module = None
        for target in patch.targets.split():
            _require(patch, module, target.rpartition(".")[0] if patch.kind == TF_ADD else target)


def missing_target(change: str, target: str) -> ImportError:
    reason = f"the patch {change!r} does not find {target}"
    if target.startswith("keras_hub."):
        return ImportError(
            f"The steppe backend does not know this keras-hub on Keras {_keras_version()}: "
            f"{reason}. Install a release that it is tested on: pip install 'keras-hub==0.32.*'"
        )
    return _unknown_keras(reason)


def _listed_for(module: str) -> "list[Patch]":
    if not _by_module:
        from _steppe_keras_patches import PATCHES

        for patch in PATCHES:
            _by_module.setdefault(patch.after or patch.module, []).append(patch)
    return _by_module.get(module, [])


def _needed(patches: "Sequence[Patch]") -> "list[Patch]":
    """Selects the patches for the installed release of Keras."""
    release = tuple(int(part) for part in _keras_version().split(".")[:2])
    if not (3, 15) <= release < (4, 0):
        raise _unknown_keras("it needs Keras 3.15 or a later 3.x")
    known = "3.15" if release == (3, 15) else "3.16"
    return [patch for patch in patches if known in patch.releases]


def _chosen_backend() -> object:
    """What Keras is about to choose: KERAS_BACKEND, else the entry in keras.json."""
    if chosen := os.environ.get("KERAS_BACKEND"):
        return chosen
    import json

    home = os.path.expanduser("~")
    default = os.path.join(home if os.access(home, os.W_OK) else "/tmp", ".keras")
    folder = os.path.expanduser(os.environ.get("KERAS_HOME", default))
    try:
        with open(os.path.join(folder, "keras.json")) as file:
            return json.load(file).get("backend")
    except (OSError, ValueError, AttributeError):
        return None


def _keras_version() -> str:
    import importlib

    return str(importlib.import_module("keras.src.version").__version__)


def _unknown_keras(reason: str) -> ImportError:
    return ImportError(
        f"The steppe backend does not know Keras {_keras_version()}: {reason}. "
        "Install a release that it is tested on: pip install 'keras>=3.15.1,<3.17'"
    )


def _checked(package: str, path: "Sequence[str] | None") -> "ModuleSpec | None":
    """Makes the package's import fail if, by its end, some patch has not found its target."""
    from importlib.machinery import PathFinder, SourceFileLoader

    spec = PathFinder.find_spec(package, path)
    if spec is None or not isinstance(spec.loader, SourceFileLoader):
        return None

    class Loader(SourceFileLoader):
        def exec_module(self, module: "ModuleType") -> None:
            from _steppe_keras_patches import PATCHES

            super().exec_module(module)
            for patch in _needed([p for p in PATCHES if p.module.startswith(f"{package}.")]):
                for target in patch.targets.split() or [""]:
                    if (patch, target) not in _applied:
                        raise missing_target(patch.change, f"{patch.module}.{target}".rstrip("."))

    spec.loader = Loader(package, spec.loader.path)
    return spec


def _amended(name: str, path: "Sequence[str] | None", patches: "list[Patch]") -> "ModuleSpec":
    """A spec whose loader applies the patches to the module `name`."""
    from importlib.machinery import PathFinder, SourceFileLoader

    from _steppe_keras_patches import BRANCH, DEFER

    spec = PathFinder.find_spec(name, path)
    if spec is None or not isinstance(spec.loader, SourceFileLoader):
        raise missing_target(patches[0].change, f"{name}'s source file")
    changes = {patch.kind: patch.change for patch in patches}

    class Loader(SourceFileLoader):
        def get_code(self, fullname: str) -> "CodeType | None":
            if BRANCH not in changes:
                return super().get_code(fullname)
            # Never cached: the .pyc file also serves the other backends.
            return _with_last_branch(self.get_data(self.path), self.path, changes[BRANCH])

        def exec_module(self, module: "ModuleType") -> None:
            if DEFER not in changes:
                super().exec_module(module)
            else:
                from steppe import _deferred_imports

                if package := changes[DEFER]:
                    _deferred_imports.without(package, super().exec_module, module)
                else:
                    _deferred_imports.on_first_use(super().exec_module, module)
            for patch in patches:
                _apply(patch, sys.modules.get(patch.module) if patch.after else module)

    spec.loader = Loader(name, spec.loader.path)
    return spec


def _with_last_branch(source: bytes, filename: str, statement: str) -> "CodeType":
    """Compiles a module with `statement` in place of the `raise` for an unknown backend."""
    import ast

    module = ast.parse(source, filename)
    for node in module.body:
        while isinstance(node, ast.If) and len(node.orelse) == 1:
            (branch,) = node.orelse
            if isinstance(branch, ast.Raise) and "backend()" in ast.unparse(node.test):
                replacement = ast.increment_lineno(ast.parse(statement), branch.lineno - 1)
                node.orelse = replacement.body
                return compile(module, filename, "exec", dont_inherit=True)
            node = branch
    raise missing_target(statement, f"a chain of backend names in {filename}")


def _require(patch: "Patch", module: "ModuleType | None", target: str) -> None:
    import operator

    try:
        operator.attrgetter(target)(module)
    except AttributeError:
        raise missing_target(patch.change, f"{patch.module}.{target}") from None


def _apply(patch: "Patch", module: "ModuleType | None") -> None:
    from _steppe_keras_patches import MODULE

    for target in patch.targets.split():
        _require(patch, module, target)
    if patch.kind == MODULE:
        _function_of(patch)(module)
    _applied.update((patch, target) for target in patch.targets.split() or [""])


def _function_of(patch: "Patch") -> "Callable[[Any], Any]":
    import importlib

    file, _, name = patch.change.rpartition(".")
    home = (
        vars(importlib.import_module(f"keras_steppe.src.amendments.{file}")) if file else globals()
    )
    function: Callable[[Any], Any] = home[name]
    return function


def _list_backend(config: "ModuleType") -> None:
    vars(config)["PLUGGABLE_BACKENDS"] |= {_NAME}


def _extend_dynamic_backend(module: "ModuleType") -> None:
    """Adds steppe to `DynamicBackend`, through which preprocessing layers find their backend."""
    dynamic = module.DynamicBackend
    select_known, look_up_known = dynamic.set_backend, dynamic.__getattr__

    def set_backend(self: object, backend: str) -> None:
        if backend == _NAME:
            vars(self)["_backend"] = backend
        else:
            select_known(self, backend)

    def look_up(self: object, name: str) -> object:
        if vars(self).get("_backend") == _NAME:
            return getattr(module.backend_module, name)
        return look_up_known(self, name)

    dynamic.set_backend, dynamic.__getattr__ = set_backend, look_up
