"""Reads the process table, and what there is to know about one process."""
