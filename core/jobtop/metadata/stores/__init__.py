"""Stores: the databases and journals that hold many runs in one file, under any name."""
