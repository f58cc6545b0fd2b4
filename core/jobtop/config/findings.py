"""The `[findings]` table: when something counts as wrong."""

from typing import Annotated

from msgspec import Meta

from jobtop.config.values import Duration, Section
from jobtop.units import HOUR


class FindingsConfig(Section, frozen=True):
    oom_horizon: Annotated[Duration, Meta(description="Warn of a limit that is this near.")] = Duration(HOUR)
