import os

os.environ["KERAS_BACKEND"] = "steppe"
