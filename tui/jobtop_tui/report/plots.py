"""What the charts of a post-mortem show, whichever way they are drawn."""

from typing import NamedTuple

from jobtop.analysis.history import History
from jobtop.postmortem.report import PostMortem
from jobtop.postmortem.wording import cgroup_phrase
from jobtop.units import MIB, format_size
from jobtop_tui.drawing.chart import FAR_BELOW


class Plot(NamedTuple):
    title: str
    curve: History
    limit: int | None
    start: float  # clocks
    end: float
    shared: History | None = None  # the part of the curve that is shared memory

    def peaks(self, buckets: int, history: History | None = None) -> list[float | None]:
        return (history or self.curve).peaks(self.start, self.end, buckets)

    @property
    def top(self) -> float:
        """The top of the scale: the limit, unless that would flatten the curve."""
        peak = self.peaks(1)[0] or 0
        return (
            max(self.limit, peak) if self.limit and peak >= FAR_BELOW * self.limit else max(1.25 * peak, MIB)
        )

    @property
    def shows_limit(self) -> bool:
        return self.limit is not None and self.limit <= self.top


def plots(post_mortem: PostMortem) -> list[Plot]:
    tracker, series = post_mortem.tracker, post_mortem.limit
    span = tracker.first.clock, tracker.end
    if span[1] - span[0] < 1:  # a sample or two make no curve
        return []
    limit = series.limit.limit if series else None
    if series and post_mortem.by_limit:
        name = cgroup_phrase(series.limit.name) if series.limit.kind == "cgroup" else series.limit.name
        found = [Plot(f"Memory in use: {name}", series.used, limit, *span, series.shared)]
    else:
        found = [Plot("Memory of the job", tracker.memory, limit, *span)]
    if post_mortem.peak_was_missed:
        missed = f"at each sample, without its peak of {format_size(post_mortem.peak or 0)}"
        found[0] = found[0]._replace(title=f"{found[0].title}, {missed}")
    for label, gpu in tracker.gpus.items():
        if gpu.in_use and (memory := tracker.limits.get(label)):
            found.append(Plot(f"Memory of {label}", memory.used, memory.limit.limit, *span))
    return [plot for plot in found if plot.curve.start is not None]
