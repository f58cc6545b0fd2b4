"""Asks every target at once, and measures each from outside: only memory that the kernel got back counts."""

import contextlib
import re
import time
from collections.abc import Callable

from jobtop.actions.gc import GcPlan, hook, jvm, late_hook, own_handler
from jobtop.actions.gc.method import Answer, PendingRequest
from jobtop.actions.gc.outcome import NOTHING, Collection, GcOutcome, Method, Result, Target
from jobtop.actions.inject.target_process import TargetProcess, refuse_if_denied
from jobtop.errors import BadInputError, RefusedError
from jobtop.sample.process import ProcessId
from jobtop.sources.linux.procfs import Procfs
from jobtop.units import KIB, format_size

POLL = 0.005  # short, since a running job soon refills what it freed
QUIET = 0.3  # memory that has stopped falling for this long has settled
AUTOMATIC_TIMEOUT = 30.0  # a large heap takes many seconds, and they must count against auto-GC's share

_SIZES = re.compile(rb"\n(?:RssAnon|RssShmem|VmSwap):\s+(\d+)")
_RSS = re.compile(rb"\nVmRSS:\s+(\d+)")  # all that gVisor gives
_METHODS: dict[Method, Callable[[TargetProcess, Target, bool], PendingRequest]] = {
    "hook": hook.ask,
    "jcmd": jvm.ask,
    "late-hook": late_hook.ask,
    "remote-exec": late_hook.ask,
    "signal": own_handler.ask,
}


def apply_plan(plan: GcPlan) -> GcOutcome:
    procfs = Procfs()
    done: dict[ProcessId, Collection] = {}
    waiting: list[_Measurement] = []
    with contextlib.ExitStack() as requests:
        for target in plan.targets:
            try:
                with refuse_if_denied(target.process):
                    waiting.append(_Measurement(TargetProcess(procfs, target.process), target, plan))
                requests.callback(waiting[-1].request.close)
            except RefusedError as refusal:
                done[target.process] = Collection(target.process, target.name, "refused", 0, str(refusal))
            except (ProcessLookupError, FileNotFoundError):
                continue
        while waiting := [each for each in waiting if each.target.process not in done]:
            time.sleep(POLL)
            done |= {each.target.process: result for each in waiting if (result := each.result())}
    if not done:
        raise BadInputError("nothing was collected: every process in the plan has ended")
    outcome = GcOutcome(tuple(done[target.process] for target in plan.targets if target.process in done))
    if outcome.outcome == "refused":
        raise RefusedError(outcome.collections[0].reason)
    return outcome


class _Measurement:
    def __init__(self, proc: TargetProcess, target: Target, plan: GcPlan) -> None:
        self.target, self._proc, self._cuda = target, proc, plan.cuda
        self._before = self._lowest = self._held()
        self._start = time.monotonic()
        self.request = _METHODS[target.way](proc, target, plan.cuda)
        self._answer: Answer | None = None
        self._deadline = self._start + (AUTOMATIC_TIMEOUT if plan.automatic else self.request.timeout)
        self._seconds = 0.0

    def result(self) -> Collection | None:
        """The result, or None while it is too early to say."""
        now = time.monotonic()
        try:
            if not self._answer:
                self._answer = self.request.poll()
                if self._answer:
                    self._deadline = now + self.request.settling
                    waited, stated = time.monotonic() - self._start, self._answer.seconds
                    self._seconds = waited if stated is None else min(stated, waited)
            held = self._held()
        except ProcessLookupError:
            return self._collection("nothing", "it ended meanwhile", ended=True)
        if not self._answer:
            return self._collection("pending", f"pending: {self._late()}") if now >= self._deadline else None
        if self._answer.failure:
            return self._collection("refused", self._answer.failure)
        if self.request.settling and held < self._lowest - NOTHING:
            self._deadline = min(max(self._deadline, now + QUIET), self._start + 2 * self.request.timeout)
        self._lowest = min(self._lowest, held)
        return self._measured(self._answer) if now >= self._deadline else None

    def _late(self) -> str:
        late = "it is stopped, and collects when continued" if self._proc.stopped else self.request.late
        return self.request.unsent() or late

    def _measured(self, answer: Answer) -> Collection:
        freed = self._before - self._lowest
        cuda = ""
        if answer.cuda_freed is not None:
            cuda = f"; PyTorch released {format_size(answer.cuda_freed)} of GPU memory"
        elif self._cuda and self.target.way not in ("jcmd", "signal"):
            cuda = "; it has no CUDA cache of PyTorch's to empty"
        if freed >= NOTHING:
            sizes = f"{format_size(self._before)} to {format_size(self._lowest)}"
            return self._collection("freed", f"freed {format_size(freed)} ({sizes}){cuda}", freed)
        if self.target.way == "jcmd":  # whether it holds garbage or live objects cannot be seen from outside
            kept = f"gave none of its {format_size(self._before)} back; a JVM may keep freed heap for reuse"
            return self._collection("nothing", f"collected, but {kept}")
        did = "took the signal" if self.target.way == "signal" else "collected"
        return self._collection(
            "nothing", f"{did}, and freed nothing of its {format_size(self._before)}{cuda}"
        )

    def _collection(self, outcome: Result, reason: str, freed: int = 0, ended: bool = False) -> Collection:
        cuda_freed = self._answer.cuda_freed if self._answer else None
        process, name = self.target.process, self.target.name
        return Collection(process, name, outcome, freed, reason, round(self._seconds, 4), cuda_freed, ended)

    def _held(self) -> int:
        """The memory that cannot be reclaimed. Raises ProcessLookupError if the process is exiting."""
        procfs, pid = self._proc.procfs, self._proc.pid
        status = procfs.status(pid)
        sizes = _SIZES.findall(status) or _RSS.findall(status)
        if not sizes or procfs.current(self.target.process) is None:
            raise ProcessLookupError(pid)
        return sum(map(int, sizes)) * KIB
