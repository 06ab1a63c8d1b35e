"""Changes to Keras's own classes and functions, made in memory as they are loaded."""
