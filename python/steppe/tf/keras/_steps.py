"""On TensorFlow the steps of `fit`, `evaluate` and `predict` are tf.functions."""

from collections.abc import Callable
from typing import Any

from keras_steppe.src.trainer import Trainer
from keras_steppe.src.training.step import StepFunction
from steppe.tf._amendments import around
from steppe.tf._graph_runs import Run, running, shared_clock
from steppe.tf.config import functions_run_eagerly


def _run_untraced(run_step: Callable[..., Any], step: StepFunction, *args: Any) -> Any:
    """A step that cannot be traced pairs its seeds as one that can."""
    with running(None if step._model.run_eagerly else Run(shared_clock)):
        return run_step(step, *args)


around(StepFunction, "_run_eagerly", _run_untraced)
_run_eagerly = Trainer.run_eagerly
Trainer.run_eagerly = _run_eagerly.getter(
    lambda model: _run_eagerly.fget(model) or functions_run_eagerly()
)
