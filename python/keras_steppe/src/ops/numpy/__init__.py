"""NumPy's functions, with Keras's argument names and dtypes."""

from keras_steppe.src.ops.numpy.arrangement import *
from keras_steppe.src.ops.numpy.creation import *
from keras_steppe.src.ops.numpy.elementwise import *
from keras_steppe.src.ops.numpy.mapping import *
from keras_steppe.src.ops.numpy.products import *
from keras_steppe.src.ops.numpy.reductions import *
from keras_steppe.src.ops.numpy.searching import *
