"""Makes the steps of `fit`, `evaluate` and `predict` act as tf.functions, as on TensorFlow."""

from keras_steppe.src import hooks
from steppe.tf._graph_runs import Run, running, shared_clock
from steppe.tf.config import functions_run_eagerly

# Seeded ops stay in step with each other in an untraced step too.
hooks.around_untraced_step.append(lambda: running(Run(shared_clock)))
hooks.forcing_eager_steps.append(functions_run_eagerly)
