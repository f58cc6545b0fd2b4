"""Finds the files in which other tools say that a job is running, and judges whether that is still so."""
