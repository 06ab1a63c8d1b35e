"""Checkpoints, and moving averages of weights."""

from steppe.tf._missing import module_getattr
from steppe.tf.train._averages import ExponentialMovingAverage as ExponentialMovingAverage
from steppe.tf.train._checkpoint import Checkpoint as Checkpoint
from steppe.tf.train._checkpoint import CheckpointOptions as CheckpointOptions
from steppe.tf.train._files import list_variables as list_variables
from steppe.tf.train._files import load_checkpoint as load_checkpoint
from steppe.tf.train._files import load_variable as load_variable
from steppe.tf.train._manager import CheckpointManager as CheckpointManager
from steppe.tf.train._state import get_checkpoint_state as get_checkpoint_state
from steppe.tf.train._state import latest_checkpoint as latest_checkpoint

__getattr__ = module_getattr(__name__, "use `tf.keras.optimizers`, or `tf.train.Checkpoint`")
