"""`fit`, `evaluate`, `predict` and their one-batch forms."""

# Keras has no type annotations.
# mypy: allow-subclassing-any, allow-untyped-decorators, no-warn-return-any

import warnings
from collections.abc import Callable, Mapping
from typing import Any

from keras.src import tree
from keras.src.backend import config
from keras.src.callbacks import CallbackList, CSVLogger, RemoteMonitor, TensorBoard
from keras.src.optimizers import Optimizer
from keras.src.trainers import trainer as keras_trainer
from keras.src.trainers.data_adapters.data_adapter_utils import (
    pack_x_y_sample_weight,
    unpack_x_y_sample_weight,
)
from keras.src.utils.python_utils import pythonify_logs
from keras.src.utils.traceback_utils import filter_traceback

import steppe
from keras_steppe.src import loaded_optimizers, ranks
from keras_steppe.src.conversion import convert_to_numpy
from keras_steppe.src.hooks import forcing_eager_steps
from keras_steppe.src.replays import replayed
from keras_steppe.src.training import profiling
from keras_steppe.src.training.arrays import as_arrays, split_off_validation, with_class_weights
from keras_steppe.src.training.batch_hooks import BatchHooks
from keras_steppe.src.training.feeds import Feed, make_feed
from keras_steppe.src.training.leader_batches import leaders_batch
from keras_steppe.src.training.predictions import Predictions
from keras_steppe.src.training.step import StepFunction
from steppe import _engine, _tree
from steppe._untraced import Reporter

Logs = dict[str, Any]
# Callbacks that write logs. Of several ranks, only the first runs them.
_WRITERS = (CSVLogger, RemoteMonitor, TensorBoard)

# From this many logs on, `reset_metrics` is replayed. With a loss for each of many heads, Keras's
# walk over the metrics took a tenth of `train_on_batch`. The threshold itself is an estimate.
_MANY_METRICS = 8

# Keras 3.16 renamed `Trainer` to `BaseTrainer`.
_Base: Any = getattr(keras_trainer, "BaseTrainer", None) or keras_trainer.Trainer


class Trainer(_Base):
    """The public methods take the arguments that `keras.Model` documents."""

    run_eagerly = _Base.run_eagerly.getter(
        lambda model: model._run_eagerly or any(switch() for switch in forcing_eager_steps)
    )

    def __init__(self) -> None:
        super().__init__()
        # `compile` resets these three, which drops their traces.
        self.train_function: StepFunction | None = None
        self.test_function: StepFunction | None = None
        self.predict_function: StepFunction | None = None
        self._validation_feed: Feed | None = None
        self._untraced_reporter = Reporter("The model's")

    def compile_from_config(self, config: Any) -> None:
        super().compile_from_config(config)
        loaded_optimizers.mark(self)

    def train_step(self, data: Any) -> Logs:
        x, y, sample_weight = unpack_x_y_sample_weight(data)
        with steppe.GradientTape() as tape:
            y_pred = self._forward(x, training=True)
            loss = self._tracked_loss(x, y, y_pred, sample_weight, training=True)
            if self.optimizer is not None:
                loss = self.optimizer.scale_loss(loss)
        if weights := self.trainable_weights:
            self.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        else:
            warnings.warn("The model has no trainable weights.", stacklevel=2)
        with steppe.name_scope("metrics"):
            return self.compute_metrics(x, y, y_pred, sample_weight=sample_weight)

    def test_step(self, data: Any) -> Logs:
        x, y, sample_weight = unpack_x_y_sample_weight(data)
        y_pred = self._forward(x, training=False)
        self._tracked_loss(x, y, y_pred, sample_weight, training=False)
        with steppe.name_scope("metrics"):
            return self.compute_metrics(x, y, y_pred, sample_weight=sample_weight)

    def predict_step(self, data: Any) -> Any:
        return self._forward(unpack_x_y_sample_weight(data)[0], training=False)

    def make_train_function(self, force: bool = False) -> StepFunction:
        loaded_optimizers.renew_if_outdated(self)
        return self._step_function("train_function", self.train_step, force)

    def make_test_function(self, force: bool = False) -> StepFunction:
        return self._step_function("test_function", self.test_step, force)

    def make_predict_function(self, force: bool = False) -> StepFunction:
        return self._step_function("predict_function", self.predict_step, force)

    @filter_traceback
    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: int | str = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool | str = True,
        class_weight: Mapping[int, float] | None = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: int | list[int] = 1,
    ) -> Any:
        self._assert_compile_called("fit")
        loaded_optimizers.renew_if_outdated(self)  # Before a callback restores its state.
        if (limit := config.max_epochs()) and limit < epochs:
            warnings.warn(f"Limiting epochs to {limit}, as Keras's max_epochs asks.", stacklevel=2)
            epochs = limit
        data, held_out = as_arrays(x, y, sample_weight), None
        if validation_data is not None:
            held_out = as_arrays(*unpack_x_y_sample_weight(validation_data))
        elif validation_split:
            data, held_out = split_off_validation(data, validation_split)
        group = self.steps_per_execution
        feed = make_feed(self, data, batch_size, steps_per_epoch, group, shuffle, class_weight)
        callbacks = self._callback_list(callbacks, verbose, epochs, feed, add_history=True)
        validation_batch_size = validation_batch_size or batch_size
        validation_feed = None
        if held_out is not None:
            validation_feed = make_feed(
                self, held_out, validation_batch_size, validation_steps, group
            )

        self.stop_training = False
        callbacks.on_train_begin()
        logs = None
        for epoch in range(self._initial_epoch or initial_epoch, epochs):
            self.reset_metrics()
            callbacks.on_epoch_begin(epoch)
            # Fetched in each epoch, since a callback may have called `compile` again.
            step = self.make_train_function()
            try:
                last = _run_epoch(feed, step, BatchHooks(self, callbacks, "train"))
            except FloatingPointError as error:
                done = int(convert_to_numpy(getattr(self.optimizer, "iterations", 0)))
                error.add_note(f"This was in epoch {epoch + 1}, after {done} optimizer steps.")
                raise
            logs = self._final_logs(last)
            if held_out is not None and self._should_eval(epoch, validation_freq):
                self._validation_feed = validation_feed
                try:
                    # Through the public method, which subclasses override.
                    with profiling.validating():
                        validation_logs = self.evaluate(
                            x=held_out[0],
                            y=held_out[1],
                            sample_weight=held_out[2],
                            batch_size=validation_batch_size,
                            steps=validation_steps,
                            callbacks=callbacks,
                            return_dict=True,
                            _use_cached_eval_dataset=True,
                        )
                finally:
                    self._validation_feed = None
                logs |= {f"val_{name}": value for name, value in validation_logs.items()}
            callbacks.on_epoch_end(epoch, logs)
            self.stop_training = ranks.on_any(f"the end of epoch {epoch + 1}", self.stop_training)
            if self.stop_training:
                break
        if isinstance(self.optimizer, Optimizer) and self.optimizer.built and epochs > 0:
            self.optimizer.finalize_variable_values(self.trainable_weights)
        callbacks.on_train_end(logs=logs)
        return self.history

    @filter_traceback
    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Any = None,
        return_dict: bool = False,
        **kwargs: Any,
    ) -> Any:
        self._assert_compile_called("evaluate")
        feed = self._validation_feed if kwargs.pop("_use_cached_eval_dataset", False) else None
        if kwargs:
            raise ValueError(f"`evaluate` does not take the arguments {sorted(kwargs)}.")
        if feed is None:
            data = as_arrays(x, y, sample_weight)
            feed = make_feed(self, data, batch_size, steps, self.steps_per_execution)
        else:
            feed.rewind()
        callbacks = self._callback_list(callbacks, verbose, 1, feed)

        self.stop_evaluating = False
        callbacks.on_test_begin()
        self.reset_metrics()
        hooks = BatchHooks(self, callbacks, "test")
        logs = self._final_logs(_run_epoch(feed, self.make_test_function(), hooks))
        callbacks.on_test_end(logs)
        return logs if return_dict else self._flatten_metrics_in_order(logs)

    @filter_traceback
    @ranks.as_if_alone()
    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        feed = make_feed(self, as_arrays(x), batch_size, steps, self.steps_per_execution)
        callbacks = self._callback_list(callbacks, verbose, 1, feed)
        predictions = Predictions(feed.steps)

        self.stop_predicting = False
        callbacks.on_predict_begin()
        hooks = BatchHooks(self, callbacks, "predict")
        step = self.make_predict_function()
        profiling.note_collecting(step.name)
        _run_epoch(feed, step, hooks, predictions)
        callbacks.on_predict_end()
        return predictions.result()

    def train_on_batch(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        class_weight: Mapping[int, float] | None = None,
        return_dict: bool = False,
    ) -> Any:
        self._assert_compile_called("train_on_batch")
        data = as_arrays(x, y, sample_weight)
        if class_weight is not None:
            data = with_class_weights(data, class_weight)
        return self._logs_of_batch(self.make_train_function(), data, return_dict)

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False
    ) -> Any:
        self._assert_compile_called("test_on_batch")
        data = as_arrays(x, y, sample_weight)
        return self._logs_of_batch(self.make_test_function(), data, return_dict)

    def predict_on_batch(self, x: Any) -> Any:
        if ranks.are_joined():
            with ranks.as_if_alone():
                return Trainer.predict_on_batch(self, x)
        result = _run_once(self.make_predict_function(), pack_x_y_sample_weight(*as_arrays(x)))
        if isinstance(result, steppe.Tensor):
            return convert_to_numpy(result)
        return tree.map_structure(lambda y: None if y is None else convert_to_numpy(y), result)

    def _resolve_auto_jit_compile(self) -> bool:
        """`jit_compile` changes nothing here.

        It is saved, though, and True would affect other backends.
        """
        return False

    def _forward(self, x: Any, training: bool) -> Any:
        return self(x, training=training) if self._call_has_training_arg else self(x)

    def _tracked_loss(self, x: Any, y: Any, y_pred: Any, sample_weight: Any, training: bool) -> Any:
        loss = self._compute_loss(x, y, y_pred, sample_weight=sample_weight, training=training)
        rows = next(leaf for leaf in tree.flatten(x) if leaf is not None).shape[0]
        self._loss_tracker.update_state(loss, sample_weight=rows)
        return loss

    def _step_function(self, name: str, step: Callable[[Any], Any], force: bool) -> StepFunction:
        function: StepFunction | None = getattr(self, name)
        if function is None or force:
            function = StepFunction(self, step, self._untraced_reporter)
            setattr(self, name, function)
        if self.run_eagerly:
            profiling.note_eager(function.name)
        return function

    def _callback_list(
        self, callbacks: Any, verbose: int | str, epochs: int, feed: Feed, add_history: bool = False
    ) -> CallbackList:
        if isinstance(callbacks, CallbackList):
            return callbacks
        if ranks.is_follower():
            callbacks = [c for c in tree.flatten(callbacks or []) if not isinstance(c, _WRITERS)]
        made = CallbackList(
            callbacks,
            add_history=add_history,
            add_progbar=verbose != 0,
            model=self,
            verbose=verbose,
            epochs=epochs,
            steps=feed.steps,
        )
        profiling.time_callbacks(made)
        return made

    def _final_logs(self, last_step_logs: Logs) -> Logs:
        logs = self._get_metrics_result_or_logs(last_step_logs)
        # Computes all logs in one program, so that a GPU is waited for only once.
        _engine.evaluate([x for x in _tree.flatten(logs)[0] if isinstance(x, steppe.Tensor)])
        return _as_numbers(logs)

    def _logs_of_batch(self, step: StepFunction, data: Any, return_dict: bool) -> Any:
        if (
            isinstance(step, StepFunction)
            and step.log_count >= _MANY_METRICS
            and not self.run_eagerly
        ):
            _reset_metrics(self)
        else:
            self.reset_metrics()
        logs = _as_numbers(_run_once(step, leaders_batch(pack_x_y_sample_weight(*data))))
        if not isinstance(step, StepFunction):  # A subclass has made a function of its own.
            return logs if return_dict else self._flatten_metrics_in_order(logs)
        step.log_count = len(logs)
        if return_dict:
            return logs
        if (order := step.log_orders.get(names := tuple(logs))) is None:
            order = step.log_orders[names] = self._flatten_metrics_in_order({x: x for x in names})
        return [logs[name] for name in order] if isinstance(order, list) else logs[order]


_reset_metrics = replayed(lambda model: model.reset_metrics(), lambda *_: None, may_run=True)


def _as_numbers(logs: Logs) -> Logs:
    """A quicker `pythonify_logs`, which avoids NumPy for scalar tensors."""
    if logs and all(type(x) is steppe.Tensor and x.ndim == 0 for x in logs.values()):
        return {name: float(logs[name]) for name in sorted(logs)}
    return pythonify_logs(logs)


def _run_once(step: Callable[[Any], Any], batch: Any) -> Any:
    """Runs one step. A subclass's `make_train_function` may give any callable."""
    return step.run_borrowing(batch) if isinstance(step, StepFunction) else step(batch)


def _run_epoch(
    feed: Feed, step: StepFunction, hooks: BatchHooks, predictions: Predictions | None = None
) -> Any:
    """Runs outside any tape that the caller has open, since the results are plain numbers."""
    if _engine.is_tracing():
        raise steppe.TraceError("`fit`, `evaluate` and `predict` cannot be part of a trace.")
    step.ranks_agree = False
    with steppe.init_scope(), ranks.sharing_random_generators():
        return feed.run_epoch(step, hooks, predictions)
