"""Gives keras-hub's models compiled generation, chunked prefill and quick loading of presets."""

import functools
from collections.abc import Callable
from typing import Any

import steppe
from _steppe_keras_hook import missing_target
from keras_steppe.src import prefill
from keras_steppe.src.operators import keras_promotion
from keras_steppe.src.variable import loading_weights

Method = Callable[..., Any]


def amend(layer_class: type) -> None:
    """Is called for each of keras-hub's classes, as it is defined."""
    own = vars(layer_class)
    changes: dict[str, Callable[[Any], Any]] = {
        "make_generate_function": _compiling,
        "from_preset": lambda load: classmethod(loading_weights()(load.__func__)),
    }
    if layer_class.__name__ in prefill.MODELS:
        changes |= prefill.CHANGES
        if gone := prefill.CHANGES.keys() - own.keys():
            target = f"{layer_class.__module__}.{layer_class.__name__}.{min(gone)}"
            raise missing_target("hub.amend", target)
    for name in changes.keys() & own.keys():
        setattr(layer_class, name, changes[name](own[name]))
    if layer_class.__name__ == "PreprocessingLayer":
        # Otherwise `quantize` would refuse a model whose tokenizer has not been built.
        layer_class._check_quantize_args = lambda *args: None  # type: ignore[attr-defined]


class _Generator(steppe.Function[..., Any]):
    """A function whose side effects, such as `print`, happen only while tracing, as under `fit`."""

    _repeats_effects = False


def _compiling(make: Method) -> Method:
    @functools.wraps(make)
    def make_generate_function(self: Any) -> Any:
        if self.generate_function is None and not self.run_eagerly:

            @keras_promotion()
            def generate(*args: Any, **kwargs: Any) -> Any:
                return self.generate_step(*args, **kwargs)

            self.generate_function = _Generator(generate)
        return make(self)

    return make_generate_function
