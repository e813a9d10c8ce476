"""The benchmarks of `make bench`, and a test of their verdicts."""
