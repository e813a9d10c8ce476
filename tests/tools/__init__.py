"""Tests of the book's other tools: comparisons, tables, plots and moving figures."""
