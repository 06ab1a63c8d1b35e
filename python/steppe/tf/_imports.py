"""What the imports of a program give under `steppe run`."""

import importlib
from collections.abc import Sequence
from typing import Any

import steppe.tf
from steppe.tf._callers import mark


def module_for(name: str, members: Sequence[str], importer: dict[str, Any]) -> Any:
    """Raises ImportError, with advice, unless the module exists and has these members."""
    mark(importer)
    if name.partition(".")[0] != "tensorflow":
        return __import__(name, fromlist=members) if members else importlib.import_module(name)
    try:
        module: Any = steppe.tf
        for part in name.split(".")[1:]:
            module = getattr(module, part)
        for member in members:
            if member != "*":
                getattr(module, member)
    except AttributeError as error:
        raise ModuleNotFoundError(str(error), name=name) from None
    return module
