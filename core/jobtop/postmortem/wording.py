"""The phrases that a warning, a verdict and its evidence share."""

import re
import time

from jobtop.analysis.jobs.cgroup_names import owner_of
from jobtop.analysis.jobs.ranks import with_rank
from jobtop.postmortem.series import MemoryRise, known_rank
from jobtop.postmortem.tracker import OomEvent
from jobtop.sample.process import ProcessSample
from jobtop.snapshot import Job, Limit
from jobtop.text import counted
from jobtop.units import format_duration, format_growth, format_size

MAX_NAMED = 3  # processes in one sentence
MAX_PATH = 40
JUST_THEN = 10  # seconds between samples; with more, bystanders have had time to end too
_CONTAINER = re.compile(r"[/-]([0-9a-f]{12})[0-9a-f]{52}(\.scope)?$")  # runtimes show only the first twelve


def moment(seconds: float) -> str:
    """A Unix time as a local date and time."""
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def named(process: ProcessSample) -> str:
    return with_rank(f"{process.name} {process.pid}", known_rank(process))


def named_job(job: Job) -> str:
    return f"{job.name} ({job.id}, {job.user})"


def named_with(process: ProcessSample, figure: str) -> str:
    """A name with a figure: `python 812 (2G)`, or `python 812 (rank 3, 2G)`."""
    rank = known_rank(process)
    return f"{process.name} {process.pid} ({'' if rank is None else f'rank {rank}, '}{figure})"


def listed(names: list[str]) -> str:
    more = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
    return ", ".join(names[:MAX_NAMED]) + more


def limit_phrase(limit: Limit) -> str:
    size = format_size(limit.limit)
    return {
        "host": f"the host's {size} of RAM{' and swap' if limit.swap else ''}",
        "cgroup": f"the {size} limit of {cgroup_phrase(limit.name)}",
        "slurm": f"the {size} that Slurm allocated",
        "manual": f"the {size} given as --limit",
        "rlimit": f"the {size} {limit.name}",
    }.get(limit.kind, f"the {size} of {limit.name}")


def share_of(used: int, limit: Limit) -> str:
    """A phrase such as `6G (75%) of the 8G limit of cgroup /job`."""
    percent = 100 * used / max(limit.limit, 1)
    return f"{format_size(used)} ({'under 1' if percent < 1 else int(percent)}%) of {limit_phrase(limit)}"


def kill_sentence(event: OomEvent, lead: str = "The", victim: ProcessSample | None = None) -> str:
    """A sentence that names the victim and the limit of an OOM kill.

    `victim` is given when other evidence identifies it.
    """
    limit, logged = event.limit, event.kill.logged
    who = named(victim) if victim and not (logged and logged.name) else _victim(event)
    killed = f"{lead} kernel OOM-killed {who}"
    if limit and event.proven:
        return f"{killed} at {limit_phrase(limit.limit)}."
    if logged and logged.limit_cgroup:
        return f"{killed} at the limit of cgroup {logged.limit_cgroup}."
    if not limit:
        return f"{killed}."
    return (
        f"{killed}. Which limit it hit is not on record. The tightest was {limit_phrase(limit.limit)},"
        f" with only {format_size(limit.limit.used or 0)} in use at the sample before."
    )


def growth_sentence(rise: MemoryRise) -> str:
    kinds = " and ".join(f"{format_size(size)} of {kind}" for kind, size in rise.kinds)
    who = listed([named_with(process, f"+{format_size(size)}") for process, size in rise.processes])
    span = f"{format_size(rise.total)} in the last {format_duration(max(rise.seconds, 1))}"
    where = f" It grew in {who}." if who else ""
    parts = f": {kinds}" if kinds else ""
    if not rise.rate:
        how = {"leap": ", most of it in one step", "levelled": ", and had stopped rising"}.get(rise.shape, "")
        return f"Memory rose by {span}{how}{parts}.{where.replace('grew', 'rose', 1)}"
    rate = f"{format_growth(rise.rate)}{'' if rise.steady else ' on average'}"
    return f"Memory was growing {rate}, and rose by {span}{parts}.{where}"


def cgroup_phrase(path: str) -> str:
    if path == "/":  # only the root of a cgroup namespace can have a limit
        return "the container"
    if container := _CONTAINER.search(path):
        return f"container {container[1]}"
    if (owner := owner_of(path)) and owner.kind == "pod":
        return owner.id.replace(":", " ")
    if len(path) > MAX_PATH:  # the evidence gives it whole
        path = f".../{path.rpartition('/')[2][:MAX_PATH]}"
    return f"cgroup {path}"


def _victim(event: OomEvent) -> str:
    logged, ended = event.kill.logged, event.ended
    if logged and logged.name:
        alike = [process.pid for process in ended if process.name == logged.name]
        pid = logged.pid or (alike[0] if len(alike) == 1 else None)
        held = f", which held {format_size(logged.held)}," if logged.held and event.proven else ""
        rank = next((known_rank(process) for process in ended if process.pid == pid), None)
        return (with_rank(f"{logged.name} {pid}", rank) if pid else f"a process named {logged.name}") + held
    count = "a process" if event.kill.count == 1 else counted(event.kill.count, "process")
    if event.doubtful:
        return f"{count} (perhaps not the job's, since others run in its cgroup)"
    largest_first = sorted(ended, key=lambda process: -process.rss)
    when = "just then" if event.within <= JUST_THEN else f"within {format_duration(2 * event.within)} of it"
    return f"{count} ({listed(list(map(named, largest_first)))} ended {when})" if ended else count
