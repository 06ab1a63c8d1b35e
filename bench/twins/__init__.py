"""Pairs of programs that should cost the same.

`rows/` defines them, a family a file. `python -m twins` times them, and `counts` gives what they
cost without running them.
"""
