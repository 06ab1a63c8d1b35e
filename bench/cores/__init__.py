"""What scaling.py needs to say how a step's time falls with the number of cores."""
