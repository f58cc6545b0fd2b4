"""Reads what only an attached tree has: its members, its peak and its end."""
