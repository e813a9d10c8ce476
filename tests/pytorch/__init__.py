"""Tests of `coldpost.pytorch`. They need `make extras`."""
