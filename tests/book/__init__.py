"""Tests of the book's own code and claims: chapters, recipes and studies."""
