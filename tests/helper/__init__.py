"""Tests of the helper: features, fits, posteriors, sweeps and experiments, with their numerics."""
