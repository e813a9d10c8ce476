"""Tests of `coldpost.linearised`: the reports on labels, counts and networks."""
