"""The tables of `jobtop usage`."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len, set_cell_size

from jobtop.text import counted, printable
from jobtop.units import MIB, format_duration, format_size
from jobtop.usage import JobUsage, UserUsage, by_user

MAX_ID, MAX_NAME = 20, 14
# A job that was given nothing is listed only if it uses more than an idle login does.
MIN_CPUS, MIN_MEMORY = 0.05, 64 * MIB
_FIGURES = "CPUS", "MEM", "PEAK/LIMIT", "GPUS"


def usage_lines(
    jobs: Sequence[JobUsage], gpu_seconds: float, *, with_host: bool, every_job: bool
) -> Iterator[str]:
    listed = [job for job in jobs if every_job or _is_notable(job)]
    if not listed:
        yield "No job here was given anything or uses much."
        return
    where = ["HOST"] * with_host
    rows = [
        [
            _cut(job.id, MAX_ID) if job.id.startswith("pod:") else job.id,
            *[job.host] * with_host,
            _cut(job.name, MAX_NAME),
            job.user,
            format_duration(job.seconds),
            *_figures(job),
        ]
        for job in listed
    ]
    yield from _table([["JOB", *where, "NAME", "USER", "AGE", *_FIGURES], *rows], left=3 + with_host)
    if len(listed) > 1:
        yield ""
        users = ([user.user, f"{user.jobs:,}", *_figures(user)] for user in _totals(listed))
        yield from _table([["USER", "JOBS", *_FIGURES], *users], left=1)
    yield ""
    yield from _notes(listed, len(jobs) - len(listed), gpu_seconds)


def _totals(jobs: Sequence[JobUsage]) -> list[UserUsage]:
    """Each user's totals. What a job without a limit uses is never set against the limits of others."""
    alike: dict[tuple[bool, bool], list[JobUsage]] = {}
    for job in jobs:
        alike.setdefault((job.cpus is None, job.memory_limit is None), []).append(job)
    return sorted((user for own in alike.values() for user in by_user(own)), key=lambda user: -user.waste)


def _notes(jobs: Sequence[JobUsage], left_out: int, gpu_seconds: float) -> Iterator[str]:
    if unused := _unused(jobs[0]):
        yield f"{jobs[0].name} ({jobs[0].id}) leaves unused: {unused}."
    yield "CPUS is mean/given over a job's life. PEAK has file cache, and MEM has not."
    if any("processes" in (job.cpu_source, job.peak_source) for job in jobs):
        yield "+ No cgroup keeps this figure, so processes that have ended may be missing."
    if any(job.gpu_percent is not None for job in jobs):
        yield f"GPU use is the mean of the last {format_duration(gpu_seconds)} only (--seconds)."
    if left_out:
        yield f"Not listed: {counted(left_out, 'small job')} with no allocation or limit."


def _unused(job: JobUsage) -> str:
    parts = [
        job.unused_cpus and job.unused_cpus >= MIN_CPUS and f"{job.unused_cpus:.1f} CPUs",
        job.unused_memory and format_size(job.unused_memory),
        job.unused_gpus and f"{job.unused_gpus:.1f} GPUs",
    ]
    return ", ".join(part for part in parts if part)


def _is_notable(job: JobUsage) -> bool:
    uses_much = (
        (job.cpus_used or 0) >= MIN_CPUS or job.memory_peak >= MIN_MEMORY or job.gpu_percent is not None
    )
    return bool(job.cpus or job.memory_limit or job.gpus or uses_much)


def _figures(use: JobUsage | UserUsage) -> list[str]:
    sources = (use.cpu_source, use.peak_source) if isinstance(use, JobUsage) else (None, None)
    cpu_mark, peak_mark = ("+" * (source == "processes") for source in sources)
    used = "?" if use.cpus_used is None else f"{use.cpus_used:.1f}{cpu_mark}"
    limit = format_size(use.memory_limit) if use.memory_limit else "-"
    percent = "?" if use.gpu_percent is None else f"{use.gpu_percent:.0f}%"
    return [
        f"{used}/{use.cpus:g}" if use.cpus else f"{used}/-",
        format_size(use.memory),
        f"{format_size(use.memory_peak)}{peak_mark}/{limit}",
        f"{percent} of {use.gpus}" if use.gpus else "-" if use.gpu_percent is None else percent,
    ]


def _cut(text: str, width: int) -> str:
    text = printable(text)
    return text if cell_len(text) <= width else f"{set_cell_size(text, width - 2)}.."


def _table(rows: list[list[str]], left: int) -> Iterator[str]:
    """Rows whose first `left` columns are aligned left, and the rest right."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        pads = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        cells = zip(row, pads, strict=True)
        yield "  ".join(cell + pad if index < left else pad + cell for index, (cell, pad) in enumerate(cells))
