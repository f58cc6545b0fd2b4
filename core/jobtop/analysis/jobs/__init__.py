"""Which job each process belongs to."""

from jobtop.analysis.jobs.grouping import Group, Grouping

__all__ = ["Group", "Grouping"]
