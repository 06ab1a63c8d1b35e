"""Gradients as transforms of functions."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from steppe import _engine, _tree
from steppe._engine import Tensor, xp
from steppe._tape import GradientTape
from steppe._traces.strictness import refuse_early_call


def value_and_grad(
    fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Makes a function that returns `fn`'s scalar result and its gradient, as in JAX.

    The gradient is for the arguments at `argnums`, which may be nested. With `has_aux`, `fn`
    returns (scalar, aux), and the new function returns ((scalar, aux), gradient).
    """
    positions = [argnums] if isinstance(argnums, int) else list(argnums)

    @functools.wraps(fn)
    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        if not all(-len(args) <= position < len(args) for position in positions):
            raise TypeError(f"grad: argnums is {argnums}, but there are {len(args)} arguments")
        chosen = {position % len(args): args[position] for position in positions}
        leaves, structure = _tree.flatten(chosen)
        aux = None

        def flat(tensors: list[Tensor]) -> Any:
            nonlocal aux
            arguments = dict(enumerate(args)) | _tree.unflatten(structure, tensors)
            result = fn(*arguments.values(), **kwargs)
            if has_aux:
                if not (isinstance(result, tuple | list) and len(result) == 2):
                    raise TypeError("grad: with has_aux, the function must return (scalar, aux)")
                result, aux = result
            if result is None or isinstance(result, tuple | list | dict):
                raise TypeError(f"grad: the function gives a {type(result).__name__}, not a scalar")
            return result

        value, flat_gradients = _engine.value_and_grad(flat, leaves)
        by_position = _tree.unflatten(structure, flat_gradients)
        gradients = tuple(by_position[position % len(args)] for position in positions)
        return (
            (value, aux) if has_aux else value,
            gradients[0] if isinstance(argnums, int) else gradients,
        )

    return differentiated


def grad(
    fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """As `value_and_grad`, but the function returns only the gradient, or (gradient, aux)."""
    both = value_and_grad(fn, argnums, has_aux)

    @functools.wraps(fn)
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return differentiated


def jvp(
    fn: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """Returns `fn(*primals)` and its derivative in the direction of `tangents`, as in JAX.

    With `has_aux`, `fn` returns (result, aux), and `aux` is returned third.
    """
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        raise TypeError("jvp: primals and tangents must be tuples or lists of the arguments")
    leaves, structure = _tree.flatten(primals)
    directions = _tree.flatten_like(structure, tangents, "jvp: the tangents")
    result_structure: _tree.Structure = None
    aux: list[Any] = []

    def flat(tensors: list[Tensor]) -> list[Any]:
        nonlocal result_structure
        result = fn(*_tree.unflatten(structure, tensors))
        if has_aux:
            if not (isinstance(result, tuple | list) and len(result) == 2):
                raise TypeError("jvp: with has_aux, the function must return (result, aux)")
            result, aux[:] = result[0], result[1:]
        results, result_structure = _tree.flatten(result)
        return results

    both = _engine.jvp(flat, leaves, directions)
    return *(_tree.unflatten(result_structure, part) for part in both), *aux


def custom_gradient(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a function that returns (outputs, grad_fn), as in TensorFlow.

    `grad_fn` takes one cotangent for each output, and gives one gradient, or None, for each tensor
    among the positional arguments. If `fn` reads trainable variables, `grad_fn` must also take
    `variables=` and give (those gradients, a list with one for each variable).
    """

    @functools.wraps(fn)
    def decorated(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = _tree.flatten(args)
        positions = [i for i, leaf in enumerate(leaves) if _is_array(leaf)]
        for i in positions:
            leaves[i] = xp.asarray(leaves[i])
        with GradientTape() as reads:
            returned = fn(*_tree.unflatten(structure, leaves), **kwargs)
        if not (isinstance(returned, tuple) and len(returned) == 2 and callable(returned[1])):
            raise TypeError("custom_gradient: the function must return (outputs, grad_fn)")
        result, grad_fn = returned
        refuse_early_call(grad_fn)
        variables = list(reads.watched_variables())
        if variables and not _takes_variables(grad_fn):
            raise TypeError(
                f"custom_gradient: the function reads {len(variables)} trainable variables, so "
                "its grad_fn must take `variables=` and return their gradients too"
            )
        inputs = [leaves[i] for i in positions] + [variable.value() for variable in variables]
        leaf_count = len(leaves)

        def backward(cotangents: list[Tensor]) -> list[Any]:
            if variables:
                given, for_variables = grad_fn(*cotangents, variables=variables)
            else:
                given, for_variables = grad_fn(*cotangents), []
            gradients = _tree.flatten(given, none_is_leaf=True)[0]
            # TensorFlow wants one for every argument, numbers included.
            if len(gradients) == leaf_count:
                gradients = [gradients[i] for i in positions]
            if (len(gradients), len(for_variables)) != (len(positions), len(variables)):
                raise ValueError(
                    f"custom_gradient: grad_fn gave {len(gradients)} gradients for "
                    f"{len(positions)} tensors, and {len(for_variables)} for "
                    f"{len(variables)} variables"
                )
            return [*gradients, *for_variables]

        outputs, output_structure = _tree.flatten(result)
        return _tree.unflatten(output_structure, _engine.custom_gradient(inputs, outputs, backward))

    return decorated


def _is_array(leaf: Any) -> bool:
    return hasattr(leaf, "__steppe_tensor__") or isinstance(leaf, np.ndarray | np.generic)


def _takes_variables(grad_fn: Callable[..., Any]) -> bool:
    parameters = inspect.signature(grad_fn).parameters.values()
    return any(p.name == "variables" or p.kind is p.VAR_KEYWORD for p in parameters)


def remat(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Makes the gradient of `fn` compute the values inside it again, instead of keeping them.

    `fn` is called on symbolic values, as the body of a `cond` is.
    """

    @functools.wraps(fn, updated=())
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        structure: _tree.Structure = None

        def flat() -> list[Any]:
            nonlocal structure
            leaves, structure = _tree.flatten(fn(*args, **kwargs))
            return leaves

        results = _engine.remat(flat)
        return _tree.unflatten(structure, results)

    return wrapped
