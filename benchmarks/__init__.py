"""Benchmarks: run all with `python -m benchmarks`, or one with `python -m benchmarks.<name>`."""
