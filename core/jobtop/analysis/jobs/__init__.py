"""Decides which job each process belongs to."""
