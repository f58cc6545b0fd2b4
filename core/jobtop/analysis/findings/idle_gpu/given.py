"""Finds GPUs that a job was given, and on which nothing has happened for a long time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.analysis.jobs.env_tags import tag
from jobtop.config.findings import FindingsConfig
from jobtop.snapshot import BATCH_KINDS, Finding, Gpu, Job, held_by
from jobtop.units import format_duration

SCAN_PART = 0.02  # of `idle_gpu_after`, between two looks at what each job was given
ALLOTTED_KINDS = BATCH_KINDS | {"pod", "container", "clearml"}  # where it is not the user who names the GPUs
OWN_KINDS = frozenset({"launch", "run", "tree"})


class _Grant(NamedTuple):
    size: int
    labels: frozenset[str] | None  # None where CUDA's numbers cannot be shown to be NVML's
    source: str


class Given(Rule):
    kind = "idle-gpu"

    def __init__(self, config: FindingsConfig) -> None:
        super().__init__(config)
        self._quiet: dict[str, tuple[float, int | None]] = {}  # by label: since when, and its used memory
        self._grants: dict[str, _Grant] = {}
        self._since: dict[str, float] = {}  # since when each job is known to have had that many
        self._next_scan = 0.0

    def check(self, context: RuleContext) -> Iterator[Finding]:
        now, after, before, self._quiet = context.sample.clock, self.config.idle_gpu_after, self._quiet, {}
        for gpu in filter(_is_quiet, context.gpus):
            since, used = before.get(gpu.label, (now, gpu.used))
            self._quiet[gpu.label] = since if used == gpu.used else now, gpu.used
        if now >= self._next_scan:
            self._next_scan = now + SCAN_PART * after
            self._scan(context)
        unused = {label: since for label, (since, _) in self._quiet.items() if now - since >= after}
        for name, grant in self._grants.items() if unused and context.watched else ():
            if name in context.jobs and now - self._since[name] >= after:
                yield from self._finding(context, context.jobs[name], grant, unused)

    def _scan(self, context: RuleContext) -> None:
        before, jobs = self._grants, context.jobs.values() if self._quiet else ()
        self._grants = {job.id: grant for job in jobs if (grant := _grant(context, job))}
        self._since = {
            job: self._since[job]
            if job in before and before[job].size == grant.size
            else context.sample.clock
            for job, grant in self._grants.items()
        }

    def _finding(
        self, context: RuleContext, job: Job, grant: _Grant, unused: dict[str, float]
    ) -> Iterator[Finding]:
        if grant.labels is None:
            held = _held(context, job)
            is_unknown = any(gpu.unattributed or gpu.processes is None for gpu in context.gpus)
            labels = [
                gpu.label for gpu in context.gpus if gpu.label in unused and (gpu in held or not gpu.pids)
            ]
            # A GPU that it has left a moment ago is empty too, so all that are empty must have long been so.
            is_unknown |= any(not gpu.pids and gpu.label not in unused for gpu in context.gpus)
            count = (
                0
                if is_unknown
                else min(len(labels), grant.size - sum(gpu.label not in unused for gpu in held))
            )
            which = f"{count} of its {grant.size} GPUs"
        else:
            labels = [gpu.label for gpu in context.gpus if gpu.label in grant.labels and gpu.label in unused]
            count, which = len(labels), ", ".join(labels)
        if count <= 0:
            return
        seconds = context.sample.clock - max(self._since[job.id], *(unused[label] for label in labels))
        given = "one GPU" if grant.size == 1 else f"{grant.size} GPUs"
        yield Finding(
            self.kind,
            job.pids,
            f"{job.name} was given {given}, and has not used {which} for {format_duration(seconds)}",
            id=f"{self.kind}:{job.id}",
            evidence=(
                f"{grant.source} gives it {given}.",
                "The driver saw no work there, and no memory come or go.",
            ),
            remedy=f"Ask {job.user} whether the job needs {'it' if grant.size == 1 else 'them all'}.",
            job=job.id,
            memory=held_by(job),
            gpu_memory=job.gpu_memory or None,
        )


def _is_quiet(gpu: Gpu) -> bool:
    """A MIG instance has no utilisation, so only an empty one counts."""
    is_empty_instance = gpu.instance is not None and gpu.processes == ()
    return not gpu.fault and (gpu.utilization == 0 or is_empty_instance)


def _held(context: RuleContext, job: Job) -> list[Gpu]:
    users = [[context.processes[pid] for pid in gpu.pids] for gpu in context.gpus]
    return [
        gpu
        for gpu, processes in zip(context.gpus, users, strict=True)
        if any(process.job == job.id and process.gpu_role != "graphics" for process in processes)
    ]


def _grant(context: RuleContext, job: Job) -> _Grant | None:
    if job.kind not in ALLOTTED_KINDS | OWN_KINDS:
        return None
    gpus, held = context.gpus, {gpu.label for gpu in _held(context, job)}
    if job.given_gpus and (grant := _numbered(job.given_gpus, gpus, held, "Its scheduler", is_exact=True)):
        return grant
    for name in ("NVIDIA_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"):
        values = {tag(context.tree.processes[pid], name) for pid in job.pids}
        words = {word for value in values for word in _devices(value)}
        matches = [[gpu.label for gpu in gpus if gpu.uuid.startswith(word)] for word in words]
        labels = frozenset(found[0] for found in matches if len(found) == 1)
        is_allotted = job.kind in ALLOTTED_KINDS
        if labels and held <= labels and (held or is_allotted):
            return _Grant(len(labels), labels, name)
        # Anyone can export numbers, so they count only for a job that uses one, and that has not just all.
        if held and all(map(str.isdecimal, words)) and 1 < len(words) < len(gpus) + is_allotted:
            return _numbered(sorted(words), gpus, held, name, is_exact=False)
    return None


def _devices(value: str) -> Iterator[str]:
    """The devices in a list. CUDA reads no further than a word that is none, such as -1."""
    for word in map(str.strip, value.split(",")):
        if not (word.isdecimal() or (word.startswith(("GPU-", "MIG-")) and word[4:])):
            return
        yield word


def _numbered(
    numbers: Sequence[str], gpus: Sequence[Gpu], held: set[str], source: str, is_exact: bool
) -> _Grant | None:
    """CUDA numbers GPUs in an order of its own, and under a device cgroup so does NVML."""
    if any(gpu.instance is not None for gpu in gpus):
        return None
    if len(gpus) <= len(numbers):
        return _Grant(len(gpus), frozenset(gpu.label for gpu in gpus), source)
    labels = frozenset(gpu.label for gpu in gpus if str(gpu.index) in numbers)
    is_alike = len({gpu.name for gpu in gpus}) == 1 and numbers[0] != "0"  # a cgroup's numbers start at 0
    fits = len(labels) == len(numbers) and held <= labels and (is_exact or is_alike)
    return _Grant(len(numbers), labels if fits else None, source)
