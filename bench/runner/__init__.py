"""What all benchmarks share: peers, child processes, timing, the results and their tables."""
