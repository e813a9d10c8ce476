"""Tests of `coldpost.estimator`, the scikit-learn front."""
