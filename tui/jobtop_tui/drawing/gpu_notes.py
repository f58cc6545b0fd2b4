"""The sentences under the GPU view's tables: errors, and why each blank is blank."""

from collections.abc import Iterator, Sequence

from jobtop.snapshot import Gpu, Snapshot
from jobtop.units import format_duration
from jobtop_tui.drawing.columns import index_ranges
from jobtop_tui.drawing.gpu_figures import THROTTLES, Figure
from jobtop_tui.drawing.styled_text import Line, inset

_UNREPORTED = "not reported"  # as by an earlier jobtop, in a recording or on another host
_READ_WITH = {"memory_utilization": "utilization"}


def notes(snapshot: Snapshot, figures: Sequence[Figure], no_details: str, width: int) -> list[Line]:
    """`no_details` says why a GPU has no details."""
    errors = "; ".join(dict.fromkeys(text for gpu in snapshot.gpus for text in _errors(gpu, snapshot.clock)))
    lines = inset(f"{errors}.", width - 1, "bad") if errors else []
    working = [gpu for gpu in snapshot.gpus if not gpu.fault]
    blanks: dict[str, dict[str, set[int]]] = {}  # the indexes of the GPUs, by reason and figure
    for gpu in working:
        for name, reason in _blanks(gpu, figures, no_details):
            blanks.setdefault(reason, {}).setdefault(name, set()).add(gpu.index)
    everywhere = {gpu.index for gpu in working}
    sentences = [
        f"{reason[0].upper()}{reason[1:]}: {_listed(names, everywhere)}." for reason, names in blanks.items()
    ]
    return lines + (inset(" ".join(sentences), width - 1, "muted") if sentences else [])


def _errors(gpu: Gpu, clock: float) -> Iterator[str]:
    if gpu.xids:
        events = (
            f"Xid {xid.code} {format_duration(max(clock - xid.clock, 0))} ago" for xid in gpu.xids[::-1]
        )
        yield f"{gpu.label} had {', '.join(events)}"
    serious = [
        text
        for why, (text, style) in THROTTLES.items()
        if style in ("bad", "warn") and why in (gpu.throttled or ())
    ]
    if len(serious) > 1 and serious[1:] != ["HW slowdown"]:  # that bit comes with each of its causes
        yield f"GPU{gpu.index} is throttled: {', '.join(serious)}"


def _blanks(gpu: Gpu, figures: Sequence[Figure], no_details: str) -> Iterator[tuple[str, str]]:
    if gpu.unknown.get("used") == "no permission" and gpu.processes is None:
        yield "every figure", "no permission"
        return
    for field, name in {
        "used": "memory",
        "utilization": "utilisation",
        "processes": "processes",
        "xids": "Xid errors",
    }.items():
        if getattr(gpu, field) is None and not (field == "used" and gpu.unified):
            yield name, gpu.unknown.get(field, _UNREPORTED)
    if gpu.power is not None and gpu.power_limit is None:
        yield "power cap", gpu.unknown.get("power_limit", _UNREPORTED)
    for figure in figures:
        if (source := figure.source(gpu)) is None:
            yield figure.name, no_details
        elif figure.span(gpu) is None:
            yield figure.name, source.unknown.get(_READ_WITH.get(figure.field, figure.field), _UNREPORTED)
    known = [use for use in gpu.processes or () if use.pid is not None]
    if any(use.memory is None for use in known):
        yield "memory by process", _UNREPORTED
    if gpu.utilization is not None and any(use.percent is None for use in known):
        yield "utilisation by process", _UNREPORTED


def _listed(names: dict[str, set[int]], everywhere: set[int]) -> str:
    """The figures, with those that are blank on the same GPUs together."""
    groups: dict[str, list[str]] = {}
    for name, indexes in names.items():
        groups.setdefault("" if indexes == everywhere else f" on GPU{index_ranges(indexes)}", []).append(name)
    return "; ".join(", ".join(group) + where for where, group in groups.items())
