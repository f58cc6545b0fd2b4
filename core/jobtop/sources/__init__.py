"""Reads the machine and returns samples. Nothing here judges or changes anything."""
