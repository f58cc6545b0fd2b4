"""Finds a Julia or a JVM whose heap may outgrow the limit that it runs under."""

from collections.abc import Iterator
from typing import NamedTuple

from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.cgroup_paths import is_within
from jobtop.config.findings import FindingsConfig
from jobtop.sample.process import ProcessSample
from jobtop.snapshot import Finding, Limit
from jobtop.text import counted
from jobtop.units import MIB, format_size

JVM_DEFAULT_HEAP = 0.25  # of the memory that it sees
JVM_ADVISED = 0.75  # of the limit; the rest is for code, stacks and libraries


class _Heap(NamedTuple):
    process: ProcessSample
    size: int  # the bytes that it may reach before the runtime tries hard to stay below it
    why: str


class LimitUnseen(Rule):
    kind = "limit-unseen"

    def __init__(self, config: FindingsConfig) -> None:
        super().__init__(config)
        self._runtimes: set[int] = set()

    def check(self, context: RuleContext) -> Iterator[Finding]:
        processes = context.tree.processes
        self._runtimes -= context.change.ended.keys() | context.change.before.keys()
        self._runtimes |= {p for p in context.change.before if processes[p].launch.own_heap_limit is not None}
        groups: dict[tuple[str, bool, Limit], list[_Heap]] = {}
        for process in (processes[pid] for pid in sorted(self._runtimes) if pid in context.processes):
            limit = min(_limits_over(context, process), key=lambda each: each.limit, default=None)
            heap = _heap(context, process)
            if limit and heap and heap.size > limit.limit and process.state != "zombie":
                groups.setdefault((context.processes[process.pid].job, _is_julia(process), limit), []).append(
                    heap
                )
        for (job, julia, limit), heaps in groups.items():
            yield self._finding(job, julia, limit, heaps)

    def _finding(self, job: str, julia: bool, limit: Limit, heaps: list[_Heap]) -> Finding:
        first = heaps[0]
        others = f" and {counted(len(heaps) - 1, 'other')}" if heaps[1:] else ""
        share = 1 if julia else JVM_ADVISED  # Julia keeps a margin itself
        size = f"{max(int((limit.limit - limit.swap) * share / len(heaps)) // MIB, 1)}M"
        flag = f"--heap-size-hint={size}" if julia else f"-Xmx{size}"
        if first.process.launch.own_heap_limit:
            remedy = f"Restart it with {flag} in place of the size that it was given."
        elif julia:  # only 1.12 and later read a variable, but every version has the flag
            remedy = f"Restart it with {flag}, or under `jobtop run`, which sets that."
        else:
            remedy = f"Restart it with {flag}, or with JAVA_TOOL_OPTIONS={flag} if a script starts it."
        return Finding(
            self.kind,
            tuple(heap.process.pid for heap in heaps),
            f"{first.process.name} {first.process.pid}{others} may outgrow a {format_size(limit.limit)} "
            f"limit before collecting; start {'each' if others else 'it'} with {flag}",
            id=f"{self.kind}:{job}:{limit.name}:{'julia' if julia else 'jvm'}",
            evidence=(
                f"{limit.name} limits it to {format_size(limit.limit)}.",
                f"Its heap may grow to {format_size(first.size)}: {first.why}.",
            ),
            remedy=remedy,
            job=job,
        )


def _is_julia(process: ProcessSample) -> bool:
    return (process.launch.executable or "").endswith("/julia")


def _limits_over(context: RuleContext, process: ProcessSample) -> Iterator[Limit]:
    for limit in context.limits:
        if (
            limit.kind == "manual"
            or (limit.kind == "slurm" and limit.job == context.processes[process.pid].job)
            or (limit.kind == "cgroup" and is_within(process.launch.cgroup, limit.name))
        ):
            yield limit


def _heap(context: RuleContext, process: ProcessSample) -> _Heap | None:
    """The size that the runtime's heap may reach, or None if that is not known."""
    if process.launch.own_heap_limit:
        size = process.launch.heap_size  # one in a file or as a percentage is not known
        return _Heap(process, size, "it was started with that size") if size else None
    seen, what = context.sample.host.memory_total, "the machine's memory"
    if not seen:
        return None
    for cgroup in context.sample.cgroups:
        # Cgroup v1, which counts no throttles, tells any JVM of its ancestors' limits.
        inherited = not _is_julia(process) and (cgroup.throttles is None or process.launch.sees_parent_limits)
        sees = (
            is_within(process.launch.cgroup, cgroup.path)
            if inherited
            else process.launch.cgroup == cgroup.path
        )
        if sees and cgroup.limit and cgroup.limit < seen:
            seen, what = cgroup.limit, f"the limit of {cgroup.path}"
    if _is_julia(process):
        return _Heap(process, seen, f"with no hint, Julia goes by {what}")
    size = int(seen * JVM_DEFAULT_HEAP)
    if 0 < process.virtual < size:  # a JVM reserves its whole heap as it starts, so this one chose less
        return None
    return _Heap(process, size, f"with no -Xmx, a JVM takes a quarter of {what}")
