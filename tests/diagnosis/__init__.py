"""Tests of `coldpost.diagnosis`: the regression report, and what every report shares."""
