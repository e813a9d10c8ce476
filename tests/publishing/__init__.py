"""Tests of `book/publishing` that need no built book. Those that read it are in `tests/site`."""
