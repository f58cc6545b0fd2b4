"""The details of a process, a job or a finding."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import zip_longest

from jobtop.analysis.history import Histories
from jobtop.on_request import Details, Interpreter
from jobtop.sample.process import ProcessId
from jobtop.snapshot import Finding, Job, Limit, Process, Snapshot, held_by, is_upper_bound, time_left
from jobtop.text import command_line, counted
from jobtop.units import format_duration, format_estimate, format_growth, format_size
from jobtop_tui.drawing.action_targets import members_of
from jobtop_tui.drawing.chart import Chart, Curve
from jobtop_tui.drawing.columns import urgency, used_of
from jobtop_tui.drawing.gauges import amount_of, first_limit, limit_title
from jobtop_tui.drawing.gpu_figures import gpu_shares
from jobtop_tui.drawing.labelled_fields import field, fields, heading, job_named, named, process_list
from jobtop_tui.drawing.limits import limit_fields
from jobtop_tui.drawing.styled_text import Line, spread
from jobtop_tui.drawing.verdict import memory_gap, verdict

Subject = Process | Job | Finding
MIN_WIDTH_SIDE_BY_SIDE = 120  # cells


class DetailsPage:
    """Draws the details once. `details` describes the main process, or is the reason why it is missing."""

    def __init__(
        self,
        snapshot: Snapshot,
        histories: Histories,
        details: Details | str,
        collections: Mapping[ProcessId, Sequence[float]],
        width: int,
        height: int,
    ) -> None:
        self._snapshot, self._histories, self._collections = snapshot, histories, collections
        self._details = details if isinstance(details, Details) else None
        self._no_details = details if isinstance(details, str) else ""
        self._width, self._chart_height = width, min(max(height // 2 - 2, 8), 20)
        self._limits = {limit.name: limit for limit in snapshot.limits}

    @cached_property
    def _processes(self) -> dict[int, Process]:
        return {process.pid: process for process in self._snapshot.processes}

    def lines(self, subject: Subject) -> list[Line]:
        if isinstance(subject, Process):
            return self._process(subject)
        return self._job(subject) if isinstance(subject, Job) else self._finding(subject)

    def _process(self, process: Process) -> list[Line]:
        width, details = self._width, self._details
        applying = [
            self._limits[name] for name in (details.limits if details else ()) if name in self._limits
        ]
        labels = [gpu.label for gpu in self._snapshot.gpus if process.pid in gpu.pids]
        gpus = map(self._limits.get, labels)
        candidates = [self._limits.get(process.oom_limit or ""), *applying, *gpus, *self._host()]
        charts, later = self._charts(process.id, held_by(process), process.gpu_memory, candidates, [process])
        cpu = "" if process.cpu_percent is None else f", {process.cpu_percent:.1f}% CPU"
        state = f"{process.state}{cpu}, up {format_duration(self._snapshot.clock - process.start_time)}"
        pss = self._or_unknown("pss", None if process.pss is None else format_size(process.pss))
        memory = f"holds {format_size(held_by(process))}; RSS {format_size(process.rss)}, PSS {pss}"
        own = [f for f in self._snapshot.findings if process.pid in f.pids]
        of_job = (f for f in self._snapshot.findings if f.job == process.job != "system")
        lines = [
            *self._verdict(own or of_job),
            *charts,
            [],
            *field("command", command_line(process.command) or process.name, width),
            *field("state", state, width, "bad" if process.state == "zombie" else ""),
            *field("memory", memory, width),
            *self._trend(process),
            *field("I/O", _io_rates(process), width),
        ]
        if self._snapshot.gpus:
            held = None if process.gpu_memory is None else format_size(process.gpu_memory)
            role = f" ({process.gpu_role} on {', '.join(labels)})" if process.gpu_role else ""
            lines += field("GPU memory", self._or_unknown("gpu_memory", held) + role, width)
            lines += fields("GPU time", gpu_shares(process.pid, self._snapshot), width)
            if process.gpu_allocated is not None and process.gpu_reserved is not None:
                allocated, reserved = map(format_size, (process.gpu_allocated, process.gpu_reserved))
                lines += field("PyTorch", f"{allocated} allocated, {reserved} reserved", width)
        lines += self._interpreters(details) if details else []
        lines += field("owner", f"{process.user}, in job {job_named(process.job, self._snapshot)}", width)
        lines += field("rank", None if process.rank is None else str(process.rank), width)
        lines += field("parent", named(process.ppid, self._processes), width)
        lines += fields("limits", (f"{amount_of(it)}  {it.name}" for it in applying), width)
        return lines + self._process_fields() + later

    def _process_fields(self) -> list[Line]:
        details, width = self._details, self._width
        if not details:
            return field("more", self._no_details, width, "muted")
        files = details.open_files
        return [
            *field("folder", self._or_unknown("folder", details.folder), width),
            *field("cgroup", self._or_unknown("cgroup", details.cgroup), width),
            *field("threads", self._or_unknown("threads", details.threads and str(details.threads)), width),
            *self._waiting(details),
            *fields(
                "open files",
                files or [self._or_unknown("open_files", None if files is None else "none")],
                width,
            ),
        ]

    def _interpreters(self, details: Details) -> list[Line]:
        own, reason, width = details.interpreter, _reason(details, "interpreter"), self._width
        if not own:
            return field("interpreter", reason, width)
        lines = field("interpreter", _interpreter(own), width)
        lines += field("environment", _environment(own) or reason, width)
        if details.launcher:
            pid, other = details.launcher
            runs = f"{named(pid, self._processes)} runs {_interpreter(other)}"
            lines += fields(
                "launcher", [runs, f"in {_environment(other)}" if other.environment else ""], width
            )
        return lines

    def _waiting(self, details: Details) -> list[Line]:
        waits_on = details.waits_on or _reason(details, "waits_on")
        stack = details.stack or _reason(details, "stack")
        return field("waits on", waits_on, self._width) + fields("stack", stack.splitlines(), self._width)

    def _job(self, job: Job) -> list[Line]:
        width, members = self._width, members_of(job, self._processes)
        own = [limit for limit in self._snapshot.limits if limit.job == job.id]
        own.sort(key=lambda limit: (limit.forecast is None, limit.limit))
        pids = set(job.pids)
        gpus = [self._limits.get(gpu.label) for gpu in self._snapshot.gpus if not pids.isdisjoint(gpu.pids)]
        driven = [
            limit for limit in self._snapshot.limits if limit.forecast and pids.intersection(limit.growing)
        ]
        driven.sort(key=lambda limit: limit.forecast.seconds if limit.forecast else 0)
        cpu = "" if job.cpu_percent is None else f", {job.cpu_percent:.0f}% CPU"
        age = format_duration(self._snapshot.clock - job.start_time)
        left = time_left(job, self._snapshot)
        candidates = [*driven, *own, *gpus, *self._host()]
        charts, later = self._charts(job.id, held_by(job), job.gpu_memory, candidates, members)
        lines = [
            *self._verdict(
                f for f in self._snapshot.findings if f.job == job.id or pids.intersection(f.pids)
            ),
            *charts,
            [],
            *field("job", f"{job.id}, run by {job.user}", width),
            *field("state", f"{counted(len(job.pids), 'process')}{cpu}, up {age}", width),
            *fields("memory", [_job_memory(job), memory_gap(job, self._processes)], width),
            *field("GPU memory", format_size(job.gpu_memory) if job.gpu_memory else None, width),
            *self._trend(job),
            *field("I/O", _io_rates(job), width),
            *field("time limit", None if left is None else f"{format_duration(left)} left", width),
            *fields("other limits", (f"{amount_of(it)}  {it.name}" for it in own if it.is_count), width),
            *field("comes first", first_limit(job, self._snapshot), width),
        ]
        if self._details:
            lines += field("main process", named(self._details.process.pid, self._processes), width)
            lines += self._interpreters(self._details)
        return lines + later + process_list(members, width)

    def _finding(self, finding: Finding) -> list[Line]:
        width = self._width
        sizes = {"RAM": finding.memory, "GPU memory": finding.gpu_memory}
        lines = [
            *self._verdict([finding]),
            *fields("evidence", finding.evidence, width),
            *field(
                "holds", " and ".join(f"{format_size(n)} of {kind}" for kind, n in sizes.items() if n), width
            ),
            *field("job", job_named(finding.job, self._snapshot), width),
        ]
        if self._details and finding.kind == "stuck":
            lines += heading(named(self._details.process.pid, self._processes), width) + self._waiting(
                self._details
            )
        name = finding.id.partition(":")[2]  # the id of a finding about a limit is its kind and that name
        if finding.kind == "limit-soon":  # it can gather several, and its evidence starts with the first
            name = finding.evidence[0].rpartition(": ")[0]
        if finding.kind in ("oom-soon", "thrashing", "limit-soon") and (limit := self._limits.get(name)):
            lines += [[], *self._chart(None, limit, []).lines(width, self._chart_height), []]
            lines += limit_fields(limit, self._snapshot, self._processes, width)
        return lines + process_list(members_of(finding, self._processes), width)

    def _verdict(self, findings: Iterable[Finding]) -> list[Line]:
        return [*verdict(findings, self._snapshot.read_only, self._width), []]

    def _trend(self, subject: Process | Job) -> list[Line]:
        lines = field(
            "growth", f"+{format_growth(subject.growth)}" if subject.growth else None, self._width, "warn"
        )
        if subject.oom_seconds is not None:
            limit = f", at {subject.oom_limit}" if isinstance(subject, Process) and subject.oom_limit else ""
            text = f"{format_estimate(subject.oom_seconds)}{limit}"
            lines += field("OOM in", text, self._width, f"{urgency(subject.oom_seconds)} strong")
        return lines

    def _host(self) -> list[Limit]:
        return [limit for limit in self._snapshot.limits if limit.kind == "host"]

    def _charts(
        self,
        subject: ProcessId | str,
        memory: int,
        gpu_memory: int | None,
        candidates: list[Limit | None],
        members: Sequence[Process],
    ) -> tuple[list[Line], list[Line]]:
        """Chart its memory and its GPU memory, each against the first candidate limit of the right kind.

        Returns the lines above the fields and those below, for a chart that does not fit beside the first.
        """
        whose = "this job" if isinstance(subject, str) else "this process"
        limits = [limit for limit in candidates if limit and not limit.is_count]
        marks = [clock for process in members for clock in self._collections.get(process.id, ())]
        own = Curve(f"{whose} {format_size(memory)}", self._histories.memory(subject), "memory")
        charts = [self._chart(own, next((it for it in limits if it.kind != "gpu"), None), marks)]
        if gpu_memory:
            gpus = [limit for limit in limits if limit.kind == "gpu"]
            own = Curve(
                f"its GPU memory {format_size(gpu_memory)}", self._histories.gpu_memory(subject), "gpu"
            )
            # Memory that is summed over several GPUs cannot be drawn against one of them.
            several = len({limit.name for limit in gpus}) > 1
            chart = self._chart(None if several else own, gpus[0] if gpus else None, marks)
            charts.insert(0 if limits and limits[0].kind == "gpu" else 1, chart)
        if len(charts) == 1 or self._width < MIN_WIDTH_SIDE_BY_SIDE:
            first, *rest = (chart.lines(self._width, self._chart_height) for chart in charts)
            return first, [line for lines in rest for line in ([], *lines)]
        half = self._width // 2
        left, right = (chart.lines(half, self._chart_height) for chart in charts)
        return [spread(a or [], [], half) + (b or []) for a, b in zip_longest(left, right)], []

    def _chart(self, own: Curve | None, limit: Limit | None, marks: list[float]) -> Chart:
        if not limit:
            return Chart(own, None, None, "No known limit", self._snapshot.clock, marks)
        used = f"{limit.used:,}" if limit.is_count else used_of(limit.used, None)
        label = f"{used} counts against the limit"
        style = "" if own else "gpu" if limit.kind == "gpu" else "memory"
        total = Curve(label, self._histories.used(limit.name), style)
        return Chart(own, total, limit, limit_title(limit, self._snapshot), self._snapshot.clock, marks)

    def _or_unknown(self, name: str, value: str | int | None) -> str:
        return str(value) if value else (self._details and _reason(self._details, name)) or "unknown"


def _reason(details: Details, name: str) -> str:
    return f"unknown: {details.unknown[name]}" if name in details.unknown else ""


def _job_memory(job: Job) -> str:
    amount = used_of(held_by(job), job.limit)
    if job.limit_counts_rss:
        return f"{amount} of summed RSS, which is what Slurm counts without cgroups"
    if is_upper_bound(job):
        return f"up to {amount}: PSS is unread, so a shared page counts for each process"
    return f"{amount} that cannot be reclaimed" + ", as its cgroup counts it" * (
        job.memory_source == "cgroup"
    )


def _io_rates(subject: Process | Job) -> str | None:
    if subject.read_rate is None or subject.write_rate is None:
        return None
    return f"reads {format_size(subject.read_rate)}/s, writes {format_size(subject.write_rate)}/s"


def _interpreter(interpreter: Interpreter) -> str:
    runtime = " ".join(filter(None, (interpreter.runtime, interpreter.version)))
    return f"{runtime}, {interpreter.path}" if runtime else interpreter.path


def _environment(interpreter: Interpreter) -> str:
    return f"{interpreter.environment} ({interpreter.environment_kind})" if interpreter.environment else ""
