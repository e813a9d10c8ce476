"""Tests of `coldpost.study`, the command that studies a folder of CSV files."""
