"""Keras 2's loss scaling, in which the caller unscales the gradients. In Keras 3, `apply` does."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import keras
from keras import optimizers

from steppe import Tensor
from steppe.tf._amendments import add, around, lenient
from steppe.tf._conversion import tensor
from steppe.tf._creation import cast
from steppe.tf._tensor import TfTensor, adopt

Method = Callable[..., Any]

# The `dynamic_growth_steps` that marks a fixed scale, in saved files too. Nobody would choose it.
_FIXED = 2**31 - 19


def _init_scaler(init: Method, scaler: Any, *args: Any, **kwargs: Any) -> None:
    inner = [*args[:1], *(kwargs.pop(name) for name in ("opt", "optimizer") if name in kwargs)]
    rest = list(args[1:])
    # In second place Keras 2 has "dynamic" or a flag, and Keras 3 the initial scale.
    second = rest.pop(0) if rest and isinstance(rest[0], str | bool) else None
    scale = kwargs.pop("loss_scale", kwargs.pop("dynamic", second))
    if isinstance(scale, str) and scale != "dynamic":
        raise ValueError(f'LossScaleOptimizer: loss_scale is "dynamic" or a number, not {scale!r}')
    if not isinstance(scale, str | bool | None):
        kwargs["initial_scale"], scale = float(scale), False
    if scale is False:
        kwargs["dynamic_growth_steps"] = _FIXED
    init(scaler, *inner, *rest, **kwargs)
    scaler._given_unscaled = scale is not None


class _LossScale(TfTensor):
    """The scale as a tensor that can also be called, as before TensorFlow 2.4."""

    def __call__(self) -> Tensor:
        return self


def _loss_scale(scaler: Any) -> Tensor:
    """The current scale. The optimizer is built now, so that a trace can read the variable."""
    if not scaler.built:
        with keras.name_scope(scaler.name, caller=scaler):
            scaler.build([])
    return _LossScale(scaler.dynamic_scale)


def _scale_loss(scale_loss: Method, scaler: Any, loss: Any) -> Any:
    scaler._given_unscaled = False
    return scale_loss(scaler, loss)


def _get_scaled_loss(scaler: Any, loss: Any) -> Any:
    if callable(loss):
        return lambda: _get_scaled_loss(scaler, loss())
    scaler._given_unscaled = False
    return _times(tensor(loss), _loss_scale(scaler))


def _get_unscaled_gradients(scaler: Any, grads: Iterable[Any]) -> list[Any]:
    scaler._given_unscaled = True
    inverse = 1 / _loss_scale(scaler)
    return [_times(gradient, inverse) for gradient in grads]


def _apply_scaled(apply: Method, scaler: Any, grads: Any, trainable_variables: Any = None) -> Any:
    """Restores the scale that Keras is about to divide by, if the caller has removed it."""
    if scaler._given_unscaled:
        grads = [_times(gradient, _loss_scale(scaler)) for gradient in grads]
    return apply(scaler, grads, trainable_variables)


def _on_overflow(halve: Method, scaler: Any) -> None:
    if scaler.dynamic_growth_steps != _FIXED:
        halve(scaler)


def _on_stateless_overflow(halve: Method, scaler: Any, own: Any, trained: Any) -> Any:
    if scaler.dynamic_growth_steps != _FIXED:
        return halve(scaler, own, trained)
    return trained, own


def _times(x: Any, factor: Tensor) -> Any:
    return None if x is None else adopt(x * cast(factor, x.dtype))


class _MakesScalers(type):
    """Makes a class construct Keras's own LossScaleOptimizer, which saved files must name."""

    def __call__(cls, opt: Any = None, loss_scale: Any = None, **kwargs: Any) -> Any:
        given = {} if loss_scale is None else {"loss_scale": loss_scale}
        inner = [] if opt is None else [opt]
        return _Scaler(*inner, **given, **kwargs)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, _Scaler)


class ExperimentalLossScaleOptimizer(metaclass=_MakesScalers):
    """A number in second place is a fixed scale here, and the initial one in Keras 3."""


def policy(name: str, loss_scale: Any = "auto") -> Any:
    made = keras.DTypePolicy(name)
    if not isinstance(loss_scale, str):
        made._fixed_loss_scale = loss_scale
        _amend_compile()
    return made


def _compile(compile: Method, model: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Applies the `loss_scale` of a Keras 2 policy: a fixed number, or None for no scaling."""
    scale = getattr(getattr(model, "dtype_policy", None), "_fixed_loss_scale", "auto")
    if not isinstance(scale, str):
        kwargs["auto_scale_loss"] = False
        given = args[0] if args else kwargs.pop("optimizer", "rmsprop")
        optimizer = optimizers.get(given)
        if scale is not None and not isinstance(optimizer, _Scaler | None):
            optimizer = _Scaler(optimizer, float(scale), _FIXED)
        args = optimizer, *args[1:]
    return compile(model, *args, **kwargs)


_Scaler = optimizers.LossScaleOptimizer


@functools.cache
def _amend_scaler() -> None:
    """Few programs scale their loss, so this waits for the first that does."""
    _Scaler._given_unscaled = False
    around(_Scaler, "scale_loss", _scale_loss)
    around(_Scaler, "apply", _apply_scaled)
    around(_Scaler, "_stateful_handle_non_finite_grads", _on_overflow)
    around(_Scaler, "_stateless_handle_non_finite_grads", _on_stateless_overflow)
    add(_Scaler, "get_scaled_loss", _get_scaled_loss)
    add(_Scaler, "get_unscaled_gradients", _get_unscaled_gradients)
    add(_Scaler, "loss_scale", property(_loss_scale))


@functools.cache
def _amend_compile() -> None:
    # Keras takes a `compile` in any other class for the user's own, and loads models without it.
    owner = next(base for base in keras.Model.__mro__ if "compile" in vars(base))
    around(owner, "compile", _compile)


def _first_amending(init: Method, scaler: Any, /, *args: Any, **kwargs: Any) -> None:
    _amend_scaler()
    init(scaler, *args, **kwargs)


lenient(_Scaler, "__init__", _init_scaler)
around(_Scaler, "__init__", _first_amending)
