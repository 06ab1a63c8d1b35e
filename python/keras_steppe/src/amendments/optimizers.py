"""Makes an optimizer's update atomic, replays it outside traces, and logs accumulated rows."""

import functools
from collections.abc import Callable
from typing import Any

import steppe
from keras_steppe.src import accumulation
from keras_steppe.src.replays import replayed
from steppe import _engine

Method = Callable[..., Any]


def amend(module: Any) -> None:
    _log_accumulated_rows(module.BaseOptimizer)
    _amend_class(module.BaseOptimizer)

    # Subclasses, such as LossScaleOptimizer, may never call their base's methods.
    def init_subclass(cls: type[Any], /, **options: Any) -> None:
        super(module.BaseOptimizer, cls).__init_subclass__(**options)
        _amend_class(cls)

    module.BaseOptimizer.__init_subclass__ = classmethod(init_subclass)


def _log_accumulated_rows(cls: Any) -> None:
    own_build, own_apply = cls.build, cls._backend_apply_gradients

    @functools.wraps(own_build)
    def build(self: Any, variables: Any) -> None:
        own_build(self, variables)
        accumulation.start_logs(self)

    def apply(self: Any, gradients: Any, variables: Any) -> None:
        accumulation.apply_gradients(
            self, gradients, variables, lambda given: own_apply(self, given, variables)
        )

    cls.build, cls._backend_apply_gradients = build, apply


def _amend_class(cls: type) -> None:
    for name, wrap in (("apply", _whole), ("build", _lasting)):
        if name in vars(cls):
            setattr(cls, name, functools.wraps(vars(cls)[name])(wrap(vars(cls)[name])))


def _whole(method: Method) -> Method:
    apply = replayed(method, lambda optimizer, dtype: None)
    return lambda *args, **kwargs: steppe.atomically(lambda: apply(*args, **kwargs))


def _lasting(method: Method) -> Method:
    """Keeps `build` out of the atomic update, as an optimizer stays built if an update fails."""

    def build(*args: Any, **kwargs: Any) -> Any:
        if _engine.is_tracing():
            return method(*args, **kwargs)
        with steppe.init_scope():
            return method(*args, **kwargs)

    return build
