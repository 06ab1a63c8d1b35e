"""On TensorFlow the steps of `fit`, `evaluate` and `predict` are tf.functions."""

from keras_steppe.src import hooks
from steppe.tf._graph_runs import Run, running, shared_clock
from steppe.tf.config import functions_run_eagerly

# A step that cannot be traced pairs its seeds as one that can.
hooks.around_untraced_step.append(lambda: running(Run(shared_clock)))
hooks.forcing_eager_steps.append(functions_run_eagerly)
