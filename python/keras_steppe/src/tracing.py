"""Tells the trace cache which of Keras's state matters to a trace."""

from collections.abc import Hashable

from keras.src.backend.common.symbolic_scope import in_symbolic_scope
from keras.src.random import seed_generator

from keras_steppe.src import call_state
from steppe import _call, _effects
from steppe._traces import origins

# Attributes that Keras and the Trainer change all the time, and on which no result depends.
_BOOKKEEPING = """
    _call_signature _called _host_stage _inbound_nodes _keras_history _loss_ids _losses
    _outbound_nodes _parent_path _path _tracker _untraced_reporter _validation_feed history
    predict_function stop_evaluating stop_predicting stop_training test_function train_function
""".split()


def describe_keras() -> None:
    origins.bookkeeping.update(_BOOKKEEPING)
    origins.parts.update(["_layers", "_trainable_variables", "_non_trainable_variables", "_state"])
    origins.outputs.add("_losses")
    origins.companions.append("_keras_mask")
    origins.settings[seed_generator.global_seed_generator.__code__] = _seed_generator
    origins.shape_checks.add("assert_input_compatibility")
    _call.contexts.append(_scopes)
    _effects.muted.append(in_symbolic_scope)


def _seed_generator(_: object) -> object:
    """The global seed generator, which a guard must watch since `set_random_seed` replaces it."""
    return call_state.of_thread().get(seed_generator.GLOBAL_SEED_GENERATOR)


def _scopes() -> Hashable:
    """The part of a `function`'s cache key that comes from the Keras code that calls it."""
    state = call_state.of_thread()
    if state.get("stateless_scope") is not None:
        return _call.INLINE
    training = getattr(state.get("current_call_ctx"), "training", None)
    return getattr(state.get("autocast_scope"), "dtype", None), bool(training)
