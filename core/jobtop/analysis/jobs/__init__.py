"""Decides which job each process belongs to."""

from jobtop.analysis.jobs.group import Group
from jobtop.analysis.jobs.grouping import Grouping

__all__ = ["Group", "Grouping"]
