"""A run from start to end, the command line, examples and benchmarks."""
