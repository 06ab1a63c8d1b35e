"""Pairs of programs that should cost the same.

`rows/` defines them, a family a file. `python -m bench twins` times them, and
tests/counts/ compares their work without running them.
"""
