"""What each release offered and stored, and the tests that hold today's package to it."""
