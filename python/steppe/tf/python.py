"""TensorFlow's private modules, from which many programs import Keras."""

from steppe.tf import keras as keras
from steppe.tf._missing import module_getattr

__getattr__ = module_getattr(__name__)
