"""What the backend adds to every layer."""

import functools
from collections.abc import Callable
from typing import Any

import steppe
from keras_steppe.src.amendments.layers import amend
from steppe._foreign import keeping_gradients


class BackendLayer:
    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        amend(cls)

    @keeping_gradients
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Keras's `Layer.__call__` reaches the layer's `call` through this."""
        return super().__call__(*args, **kwargs)  # type: ignore[misc]

    def _setattr_hook(self, name: str, value: Any) -> tuple[str, Any]:
        if name == "build":
            value = _outside_traces(value)
        elif name == "use_cudnn" and value is True:
            # Without a special kernel, Keras refuses to run if this `is True`. 1 only equals it.
            value = 1
        return name, value


def _outside_traces(build: Callable[..., Any]) -> Callable[..., Any]:
    """What `build` computes or assigns must outlive the trace that first calls the layer."""

    @functools.wraps(build)
    def build_once(*args: Any, **kwargs: Any) -> Any:
        with steppe.init_scope():
            return build(*args, **kwargs)

    return build_once
