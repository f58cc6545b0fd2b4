"""Reads the machine and returns samples. Nothing here holds an opinion or changes anything."""
