"""The sentences of a finding about a limit."""

from collections.abc import Iterator

from jobtop.analysis.findings.rule import RuleContext
from jobtop.analysis.jobs.ranks import with_rank
from jobtop.analysis.limits.forecasts import EXPLAINED_SHARE
from jobtop.snapshot import Limit
from jobtop.text import counted
from jobtop.units import format_growth, format_size

MAIN_CAUSE_SHARE = 0.75  # of a limit's growth; the rate of a lesser cause alone would not fit the time given


def named(context: RuleContext, pid: int) -> str:
    return with_rank(f"{context.grouping.programs[pid].title} {pid}", context.processes[pid].rank)


def subject(context: RuleContext, limit: Limit, verb: str = "reaches") -> str:
    size = format_size(limit.limit)
    if limit.kind == "shm" and limit.job:
        return f"The /dev/shm of {holder(context, limit)} ({size}) runs out"
    if limit.kind in {"host", "shm", "gpu"}:
        return f"{limit.name} ({size}) runs out"
    if limit.kind == "rlimit":
        return f"{named(context, limit.growing[0])} reaches its {size} address space limit"
    return f"{holder(context, limit)} {verb} its {size} limit"


def full(context: RuleContext, limit: Limit) -> str:
    """The summary for a limit that has stopped rising because it is full."""
    share, size = f"{(limit.used or 0) / limit.limit:.0%}", format_size(limit.limit)
    if limit.kind in {"host", "shm", "gpu"}:
        return f"{limit.name} ({size}) has grown {share} full, and has next to no room left"
    who = named(context, limit.growing[0]) if limit.kind == "rlimit" else holder(context, limit)
    return f"{who} has grown to {share} of its {size} limit, and has next to no room left"


def holder(context: RuleContext, limit: Limit) -> str:
    """Whose limit it is."""
    if limit.job:
        job = context.jobs[limit.job]
        return job.id if job.kind == "slurm" else job.name
    # Only the root of a cgroup namespace can have a limit.
    return {"--limit": "The attached tree", "/": "The container"}.get(limit.name, limit.name)


def shared_growth(limit: Limit) -> float | None:
    """The growth of shared memory, if it explains enough of the limit's growth to count as a cause."""
    return (
        limit.shared_growth if (limit.shared_growth or 0) >= EXPLAINED_SHARE * (limit.growth or 0) else None
    )


def cause(context: RuleContext, limit: Limit) -> str:
    whole = limit.growth or 0
    if limit.cuda_growth:
        who, speed = named(context, limit.growing[0]), format_growth(whole)
        if limit.cuda_growth == "tensors":
            return f"the tensors of {who} grow {speed}"
        return f"PyTorch's cache in {who} fragments by {speed}, and its tensors do not grow"
    if limit.growing:
        who, others = named(context, limit.growing[0]), len(limit.growing) - 1
        what = f"{who} and {counted(others, 'other')} grow" if others else f"{who} grows"
        rate = context.named_growth[limit.name]
    elif shared := shared_growth(limit):
        what, rate = "shared memory grows", shared
    else:
        what, rate = "it grows", whole
    if rate < MAIN_CAUSE_SHARE * whole:
        return f"{what} {format_growth(rate)}, of {format_growth(whole)} in all"
    # The limit's rate is the better measured, but much else moves the host's.
    return f"{what} {format_growth(rate if limit.kind == 'host' else whole)}"


def remedy(limit: Limit, collects: bool) -> str:
    if limit.kind == "shm" and limit.job:
        return "Delete files there, or enlarge it: --shm-size, or an emptyDir with `medium: Memory` in a pod."
    if limit.cuda_growth == "fragmentation":
        return (
            "Restart it with PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or with batches of one shape."
        )
    if limit.growing:
        first = "Ask `jobtop why` what grows, or try a GC. " if collects else ""
        return f"{first}Save a checkpoint, then kill what grows or restart the job with more memory."
    if not limit.growth:
        return "Free some memory, or restart the job with more."
    hint = " Look for files in a tmpfs such as /dev/shm." if shared_growth(limit) else ""
    return f"No visible process explains the growth.{hint}"


def evidence(context: RuleContext, limit: Limit) -> Iterator[str]:
    swap = f", {format_size(limit.swap)} of it swap" if limit.swap else ""
    yield f"{limit.name}: {format_size(limit.used or 0)} used of {format_size(limit.limit)}{swap}."
    parts = {"heap": limit.heap, "shared memory": limit.shared, "cache that can be reclaimed": limit.cache}
    if known := [f"{format_size(size)} {name}" for name, size in parts.items() if size]:
        yield f"It holds {', '.join(known)}."
    for process in map(context.processes.__getitem__, limit.growing[:1] if limit.kind == "gpu" else ()):
        if process.gpu_allocated is not None and process.gpu_reserved is not None:
            sizes = f"{format_size(process.gpu_allocated)} of the {format_size(process.gpu_reserved)}"
            yield f"PyTorch has allocated {sizes} that it has reserved."
    if limit.growth:
        yield f"Its peaks rise {format_growth(limit.growth)}."
    if limit.victim:
        yield f"The kernel would now choose {named(context, limit.victim)} to kill."
    if limit.kind == "slurm":
        yield "No cgroup enforces this allocation. Slurm kills on summed RSS, if the site set OverMemoryKill."
    if limit.throttled:
        yield "The kernel is throttling it at memory.high."
