"""Tests of the whole package: its imports, its docstrings, and input at every entry point."""
