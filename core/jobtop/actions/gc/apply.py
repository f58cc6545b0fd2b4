"""Asks every target at once, and measures each from outside: only memory that the kernel got back counts."""

import contextlib
import re
import time
from collections.abc import Callable

from jobtop.actions.gc import GcPlan, hook, jvm, own_handler, remote_exec
from jobtop.actions.gc.outcome import NOTHING, Collection, GcOutcome, Method, Result, Target
from jobtop.actions.gc.planning import denial_refuses
from jobtop.actions.gc.target_process import Answer, Asked, TargetProcess
from jobtop.errors import BadInputError, RefusedError
from jobtop.sample import ProcessId
from jobtop.sources.linux.procfs import Procfs
from jobtop.units import KIB, format_size

POLL = 0.005  # short, since a running job soon refills what it freed
QUIET = 0.3  # memory that has stopped falling for this long has settled
AUTOMATIC_TIMEOUT = 30.0  # a large heap takes many seconds, and they must count against auto-GC's share

_SIZES = re.compile(rb"\n(?:RssAnon|RssShmem|VmSwap):\s+(\d+)")
_RSS = re.compile(rb"\nVmRSS:\s+(\d+)")  # all that gVisor gives
_METHODS: dict[Method, Callable[[TargetProcess, Target, bool], Asked]] = {
    "hook": hook.ask,
    "jcmd": jvm.ask,
    "remote-exec": remote_exec.ask,
    "signal": own_handler.ask,
}


def apply_plan(plan: GcPlan) -> GcOutcome:
    procfs = Procfs()
    done: dict[ProcessId, Collection] = {}
    waiting: list[_Measurement] = []
    with contextlib.ExitStack() as requests:
        for target in plan.targets:
            try:
                with denial_refuses(target.process):
                    waiting.append(_Measurement(TargetProcess(procfs, target.process), target, plan))
                requests.callback(waiting[-1].asked.close)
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
    def __init__(self, subject: TargetProcess, target: Target, plan: GcPlan) -> None:
        self.target, self._subject, self._cuda = target, subject, plan.cuda
        self._before = self._lowest = self._held()
        self._start = time.monotonic()
        self.asked = _METHODS[target.way](subject, target, plan.cuda)
        self._answer: Answer | None = None
        self._deadline = self._start + (AUTOMATIC_TIMEOUT if plan.automatic else self.asked.timeout)
        self._seconds = 0.0

    def result(self) -> Collection | None:
        """None while it is too early to say."""
        now = time.monotonic()
        try:
            if not self._answer:
                self._answer = self.asked.poll()
                if self._answer:
                    self._deadline = now + self.asked.settling
                    waited, stated = time.monotonic() - self._start, self._answer.seconds
                    self._seconds = waited if stated is None else min(stated, waited)
            held = self._held()
        except ProcessLookupError:
            return self._collection("nothing", "it ended meanwhile", ended=True)
        if not self._answer:
            return self._collection("pending", f"pending: {self._late()}") if now >= self._deadline else None
        if self._answer.failure:
            return self._collection("refused", self._answer.failure)
        if self.asked.settling and held < self._lowest - NOTHING:
            self._deadline = min(max(self._deadline, now + QUIET), self._start + 2 * self.asked.timeout)
        self._lowest = min(self._lowest, held)
        return self._measured(self._answer) if now >= self._deadline else None

    def _late(self) -> str:
        late = "it is stopped, and collects when continued" if self._subject.stopped else self.asked.late
        return self.asked.unsent() or late

    def _measured(self, answer: Answer) -> Collection:
        freed = self._before - self._lowest
        cuda = ""
        if answer.cuda_freed is not None:
            cuda = f"; PyTorch released {format_size(answer.cuda_freed)} of GPU memory"
        elif self._cuda and self.target.way == "hook":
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
        """What cannot be reclaimed. An exiting process gives all of it back, but not by collecting."""
        procfs, pid = self._subject.procfs, self._subject.pid
        status = procfs.status(pid)
        sizes = _SIZES.findall(status) or _RSS.findall(status)
        if not sizes or procfs.current(self.target.process) is None:
            raise ProcessLookupError(pid)
        return sum(map(int, sizes)) * KIB
