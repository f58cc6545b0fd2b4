"""Live feeds on real processes."""

import time

from jobtop import config
from jobtop.live import LiveFeed, Scope
from jobtop.sources.linux.procfs import Procfs


def attached(pid, limit=None, interval=0.2):
    return LiveFeed(config.load(interval=interval), Scope(Procfs().find(pid), limit))


def snapshot_where(feed, condition, seconds=60):
    deadline = time.monotonic() + seconds
    for snapshot in feed.snapshots():
        if condition(snapshot):
            break
        assert time.monotonic() < deadline, f"not seen in {seconds} s; the last was {snapshot}"
    return snapshot
