"""The parts of the Trainer.

A *step* (`step`) runs `train_step`, `test_step` or `predict_step` from a trace. A *feed* (`feeds`)
runs a step over the batches of one input, an epoch at a time. An *execution* is Keras's group of
`steps_per_execution` steps between two batch hooks.
"""
