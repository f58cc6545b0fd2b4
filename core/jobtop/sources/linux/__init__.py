"""Readers of one kernel file or interface each."""
