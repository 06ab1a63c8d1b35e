"""Traces a function whose first layers run on the host, such as lookups, as `fit` does."""

import functools
from collections.abc import Callable
from typing import Any

from keras_steppe.src.training.host_stage import HostStage, refuse_strings
from steppe.tf._tensor import adopt


class Hosted:
    def __init__(self, fn: Callable[..., Any], trace: Callable[[Any], Callable[..., Any]]) -> None:
        self._host_stage = HostStage(has_layers=True)

        @functools.wraps(fn, updated=())
        def after_host(staged: Any) -> Any:
            with self._host_stage.entered(staged, adopt) as (args, kwargs):
                return refuse_strings(fn(*args, **kwargs))

        self._traced = trace(after_host)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._host_stage.run((args, kwargs), self._traced)
