"""The benchmarks: `python -m bench` lists them, and docs/benchmarks.md has their method."""
