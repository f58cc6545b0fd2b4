"""Puts a verdict into one sentence, with its evidence and its remedy."""

from jobtop.actions.heap import wording
from jobtop.actions.heap.growth import Growing
from jobtop.actions.heap.lines import Source
from jobtop.actions.heap.outcome import Cause, Holder, ProcessMemory
from jobtop.actions.heap.verdict import Verdict
from jobtop.actions.heap.wording import per_second, safe
from jobtop.units import MIB, format_duration, format_size

MAX_HOLDERS = 5
MIN_GAIN = 2 * MIB  # more than adding the hook takes

_LONGER = "Watch it for longer, as with `--seconds 30`."
_JOINING = (
    "A census runs on the main thread. If that only waits for another, let it wait with "
    "`while thread.is_alive(): time.sleep(0.05)`."
)
_COPYING = (
    "Reading a Python object copies its page. Keep what the workers read in an array or a tensor, "
    "not in a list or a dict."
)
_REMEDIES: dict[Cause, str] = {
    "garbage": "`jobtop gc` frees it now, and `jobtop run --auto-gc` does so when needed. To end it, break "
    "the cycle, as with `weakref`.",
    "fragmented": "`jobtop gc` gives the free pages back. To keep them from piling up, start the job with "
    "MALLOC_MMAP_THRESHOLD_=65536 and MALLOC_ARENA_MAX=2, or with jemalloc.",
    "native": "Look for an extension's object that is never closed, or try `memray run --native`.",
}


def describe(verdict: Verdict, pid: int, source: Source) -> ProcessMemory:
    process = verdict.process
    places = [source.additions(each.name, each.rows[-1].site) for each in _shown(verdict)]
    holders = [wording.holder(*pair) for pair in zip(_shown(verdict), places, strict=True)]
    evidence, remedy = [], _REMEDIES.get(verdict.cause)
    if verdict.cause == "garbage":
        summary, holders = _garbage(verdict, source)
        if not process.collecting:
            evidence.append("The job has turned the collector off.")
    elif verdict.cause == "held":
        summary, remedy = wording.sentence(holders[0]), wording.remedy(verdict.holders[0])
        evidence = wording.evidence(verdict.holders[0], places[0]) + [
            f"{wording.sentence(h)}." for h in holders[1:]
        ]
        if verdict.inferred is verdict.holders[0]:
            evidence.append(
                "Its true size cannot be read, so its rate is the growth that nothing else explains."
            )
    elif verdict.cause == "unknown":
        summary, remedy = _unknown(verdict, holders), _LONGER
    elif verdict.copies:
        rate, remedy = per_second(process.copy_rate), _COPYING
        summary = f"copy-on-write takes {rate}, as this fork touches pages that it shared with its parent"
    else:
        summary = _without_holder(verdict)
    growth = max(process.resident.rate, process.steady_rate)
    change = f"grew {per_second(growth)}" if growth * verdict.readings.seconds >= MIB else "did not grow"
    evidence.append(f"The process holds {format_size(process.size)}, and {change} over {_span(verdict)}.")
    if verdict.cause == "native" and verdict.copies:
        growth += process.copy_rate
        evidence.append("Its own size does not show the copies, which end once nothing is shared.")
    if process.gpu.steady:
        evidence.append(f"PyTorch's CUDA tensors grew {per_second(process.gpu.rate)}.")
    return ProcessMemory(
        pid,
        verdict.cause,
        safe(summary),
        tuple(holders),
        tuple(map(safe, evidence)),
        remedy,
        round(growth, 1),
    )


def uncounted(pid: int, trouble: str, gained: int, seconds: float) -> ProcessMemory:
    """The verdict on a process that gave too few counts, with the bytes that it gained meanwhile."""
    if gained < MIN_GAIN:
        return ProcessMemory(pid, "unknown", f"its memory could not be counted: {trouble}")
    grew = f"its memory grew by {format_size(gained)} in {format_duration(seconds)}"
    summary = f"{grew}, but could not be counted: {trouble}"
    return ProcessMemory(pid, "unknown", summary, remedy=_JOINING, growth=round(gained / seconds, 1))


def _shown(verdict: Verdict) -> list[Growing]:
    if verdict.cause not in ("held", "unknown"):
        return []
    found = verdict.holders if verdict.explains(sum(each.both for each in verdict.holders)) else verdict.once
    return [each for each in found[:MAX_HOLDERS] if each.both >= found[0].both / 20]


def _garbage(verdict: Verdict, source: Source) -> tuple[str, list[Holder]]:
    most = max(
        (count.garbage for count in verdict.readings.counts if count.garbage), key=lambda g: g.size + g.gpu
    )
    places = source.cycles(most.kind, most.file) if most.kind and most.file else []
    file, line = places[0] if len(places) == 1 else (None, None)
    on_gpu = verdict.garbage_rate * most.gpu / max(most.size + most.gpu, 1)
    rate, name = verdict.garbage_rate - on_gpu, safe(most.kind or "unknown")
    contents = f"{'at least ' * verdict.saturated}{most.count:,.0f} {name} objects in reference cycles"
    found = Holder(
        name,
        round(rate, 1),
        file and safe(file),
        line,
        round(most.size),
        round(on_gpu, 1),
        round(most.gpu),
        contents,
    )
    summary = f"garbage grows {wording.rates(rate, on_gpu)}: {contents} wait for the collector"
    return summary + wording.probably(found), [found]


def _unknown(verdict: Verdict, holders: list[Holder]) -> str:
    process = verdict.process
    if process.importing:
        return "it is still importing modules, so its memory has not settled"
    if _shown(verdict) and _shown(verdict)[0].rises > 1:
        doubt = "but the process has been larger before, so it may be emptied again"
        return f"{wording.sentence(holders[0])}; {doubt}"
    if _shown(verdict):
        gained = format_size(_shown(verdict)[0].both * _shown(verdict)[0].seconds)
        return f"{holders[0].name} grew once in {_span(verdict)}, by {gained}, which may or may not be a leak"
    if verdict.growth:
        rates = wording.rates(process.steady_rate, process.gpu.steady_rate)
        return f"memory grows {rates}: {verdict.doubt_of_native()}"
    return f"memory rose by {format_size(process.resident.change)} in {_span(verdict)}, but not steadily"


def _without_holder(verdict: Verdict) -> str:
    process = verdict.process
    if verdict.cause == "native":
        return f"native memory grows {per_second(verdict.growth)}, and no Python object was found to hold it"
    if verdict.cause == "none":
        return f"memory did not grow steadily in {_span(verdict)}"
    if verdict.growth:
        return f"the heap is fragmented: it grows {per_second(process.resident.rate)}, mostly in free gaps"
    idle, size = format_size(verdict.idle), format_size(process.size)
    return f"the heap is fragmented: about {idle} of its {size} is free, but has not been given back"


def _span(verdict: Verdict) -> str:
    return format_duration(verdict.readings.seconds)
