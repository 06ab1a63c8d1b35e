"""The trace cache, which `function`, `tf.function` and Keras's steps share. See docs/traces.md."""
