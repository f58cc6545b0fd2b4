"""The `[gc]` table."""

from jobtop.config.values import Section


class GcConfig(Section, frozen=True):
    pass
