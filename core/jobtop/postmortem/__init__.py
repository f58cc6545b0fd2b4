"""Explains how a job ended, from a recording or from its live ticks."""
