"""Turns samples into snapshots. It has no I/O and no clock, so a recording replays exactly."""
