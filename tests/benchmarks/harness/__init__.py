"""The harness of `python -m tests.benchmarks`. docs/performance.md gives the method."""
