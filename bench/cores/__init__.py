"""The simulator, which says how a step's time falls with the number of cores."""
