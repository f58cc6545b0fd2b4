"""Merges the stacks of a job's processes, puts the likeliest culprit first, and says it in a sentence."""
