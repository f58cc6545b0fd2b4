"""Brings an analyser and its histories up to date with recorded samples, quickly."""

from collections.abc import Sequence

from jobtop.analysis.analyser import Analyser
from jobtop.analysis.history import Histories
from jobtop.sample import Sample
from jobtop.snapshot import Snapshot

FORECAST_EVERY = 16  # forecasts are most of the work, but one that has never been made cannot have settled


def catch_up(samples: Sequence[Sample], analyser: Analyser, histories: Histories) -> Snapshot | None:
    """Returns the snapshot of the last sample."""
    snapshot = None
    for done, sample in enumerate(samples, 1):
        snapshot = analyser.analyse(sample, in_passing=(len(samples) - done) % FORECAST_EVERY > 0)
        histories.add(snapshot)
    return snapshot
