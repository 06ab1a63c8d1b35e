"""The parts of the Trainer: traced steps, the feeds that run them, and their results."""
