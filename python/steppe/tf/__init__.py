"""TensorFlow 2's API on steppe: `import steppe.tf as tf`.

Importing it selects steppe as Keras's backend. It changes no result of code that does not use it. A
name that it lacks comes from the real TensorFlow, if that is installed. See docs/tensorflow.md.
"""

from steppe.tf import _backend as _backend

# isort: split
from steppe import Tensor as Tensor
from steppe import init_scope as init_scope
from steppe.tf import _creation, _namespaces
from steppe.tf import _generator as _generator
from steppe.tf import _plain_tensors as _plain_tensors
from steppe.tf import autodiff as autodiff
from steppe.tf import bitwise as bitwise
from steppe.tf import compat as compat
from steppe.tf import config as config
from steppe.tf import data as data
from steppe.tf import debugging as debugging
from steppe.tf import distribute as distribute
from steppe.tf import dtypes as dtypes
from steppe.tf import experimental as experimental
from steppe.tf import image as image
from steppe.tf import io as io
from steppe.tf import keras as keras
from steppe.tf import linalg as linalg
from steppe.tf import math as math
from steppe.tf import nn as nn
from steppe.tf import profiler as profiler
from steppe.tf import python as python
from steppe.tf import random as random
from steppe.tf import saved_model as saved_model
from steppe.tf import signal as signal
from steppe.tf import sparse as sparse
from steppe.tf import strings as strings
from steppe.tf import summary as summary
from steppe.tf import train as train
from steppe.tf._arranging import *
from steppe.tf._clipping import *
from steppe.tf._control import *
from steppe.tf._conversion import is_tensor as is_tensor
from steppe.tf._creation import *
from steppe.tf._effects import numpy_function as numpy_function
from steppe.tf._effects import print as print
from steppe.tf._effects import py_function as py_function
from steppe.tf._function import executing_eagerly as executing_eagerly
from steppe.tf._function import function as function
from steppe.tf._function import inside_function as inside_function
from steppe.tf._graph_gradients import *
from steppe.tf._indexing import *
from steppe.tf._initializers import *
from steppe.tf._logging import *
from steppe.tf._missing import module_getattr as _module_getattr
from steppe.tf._module import Module as Module
from steppe.tf._name_scopes import *
from steppe.tf._namespaces import *
from steppe.tf._searching import *
from steppe.tf._shape import TensorShape as TensorShape
from steppe.tf._shape import TensorSpec as TensorSpec
from steppe.tf._tape import GradientTape as GradientTape
from steppe.tf._tape import UnconnectedGradients as UnconnectedGradients
from steppe.tf._tape import custom_gradient as custom_gradient
from steppe.tf._tape import grad_pass_through as grad_pass_through
from steppe.tf._tape import recompute_grad as recompute_grad
from steppe.tf._variable import IndexedSlices as IndexedSlices
from steppe.tf._variable import Variable as Variable
from steppe.tf._variable import VariableAggregation as VariableAggregation
from steppe.tf._variable import VariableSynchronization as VariableSynchronization
from steppe.tf.dtypes import *
from steppe.tf.math import *

__version__ = _namespaces.version.VERSION
__getattr__ = _module_getattr(__name__)

newaxis = None
Assert, assert_equal = debugging.Assert, debugging.assert_equal
assert_greater, assert_less = debugging.assert_greater, debugging.assert_less
assert_rank = debugging.assert_rank
einsum, matmul, norm, tensordot = linalg.einsum, linalg.matmul, linalg.norm, linalg.tensordot

initializers, losses = keras.initializers, keras.losses
metrics, optimizers = keras.metrics, keras.optimizers
realdiv = math.truediv
# Programs call this on `tensorflow.compat.v2`, which is this module too.
enable_v2_behavior = _namespaces.no_op
vars(dtypes).update(cast=_creation.cast, saturate_cast=_creation.saturate_cast)
