"""How much memory some processes need, with a page that they share counted once."""

from collections.abc import Collection

from jobtop.sample import ProcessSample


def footprint(processes: Collection[ProcessSample]) -> int:
    """What cannot be reclaimed. It is an upper bound if none of them has a PSS."""
    if not any(process.overlap for process in processes):
        return sum([process.held for process in processes])
    # Until its PSS is read, a fresh fork would count all of its parent's pages a second time.
    return sum([process.held for process in processes if process.overlap or not process.forked])
