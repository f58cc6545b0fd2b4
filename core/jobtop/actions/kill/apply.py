"""Carries out a plan: the signal, the grace period, SIGKILL, and a count of what is left."""

import contextlib
import time
from collections.abc import Callable
from signal import SIGKILL, SIGTERM

from jobtop.actions import signals
from jobtop.actions.kill import KillPlan
from jobtop.actions.kill.descendants import Descendants
from jobtop.actions.kill.freeze import Freezer
from jobtop.actions.kill.memory import Meter
from jobtop.actions.kill.outcome import ENDING_SIGNALS, KillOutcome, Remaining
from jobtop.actions.kill.planning import check_tree, find_seeds, is_shm_cleaner, no_permission, spared_of
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sources.linux.procfs import Procfs

CLEANER_SECONDS = 5  # torch_shm_manager waits 2 s after its last client before it cleans up
REACTION_SECONDS = 0.3  # to see whether a signal such as SIGINT ended anything
STUCK_SECONDS = 3  # after SIGKILL, for one that is not running
EXIT_SECONDS = 60  # after SIGKILL, for one that is: the kernel takes about a second to free 10G
KILL_ROUNDS = 5  # bounds the fight with a parent that may not be signalled and keeps replacing its children
MIN_POLL, MAX_POLL = 0.002, 0.1


def apply_plan(plan: KillPlan) -> KillOutcome:
    procfs = Procfs()
    with contextlib.closing(Meter()) as meter:
        seeds = find_seeds(procfs, [target.id for target in plan.targets])
        owners = None if plan.all_users else {target.uid for target in plan.targets}
        tree = Descendants(procfs, seeds, tree=plan.tree, owners=owners)
        check_tree(tree, seeds)
        killer = _Killer(plan, tree)
        if plan.signal not in ENDING_SIGNALS:
            killer.send_once()
        else:
            tree.mark()
            with Freezer(procfs, tree) as freezer:
                killer.end_all(freezer)
        living = {process.id for process in tree.living()}
        gone = [process for process in tree.members.values() if process.id not in living]
        freed, gpu_freed = meter.freed(gone), meter.gpu_freed(gone)
    spared = {process.id: process for process in (*plan.spared, *spared_of(tree))}
    listed = dict.fromkeys([*(target.id for target in plan.targets), *tree.members])
    targets = tuple(process for process in listed if process in tree.members or process not in spared)
    return KillOutcome(
        signal=plan.signal,
        targets=targets,
        ended=tuple(process for process in targets if process not in living),
        survivors=killer.survivors(),
        spared=tuple(process for process in spared.values() if process.id not in tree.members),
        forced=len(killer.killed - living) if plan.signal == SIGTERM else 0,
        freed=freed,
        gpu_freed=gpu_freed,
    )


class _Killer:
    def __init__(self, plan: KillPlan, tree: Descendants) -> None:
        self._plan, self._tree = plan, tree
        self._denied: set[ProcessId] = set()
        self.killed: set[ProcessId] = set()

    def send_once(self) -> None:
        for process in reversed(self._tree.living()):
            self._send(process, self._plan.signal)
        self._wait(self._tree.living(), REACTION_SECONDS)

    def end_all(self, freezer: Freezer) -> None:
        cleaners = {target.id for target in self._plan.targets if is_shm_cleaner(target)}
        if len(cleaners) == len(self._plan.targets):
            cleaners.clear()  # there is nobody to wait for
        self._end(freezer, self._plan.grace, leave=cleaners)
        if cleaners:
            self._wait([p for p in self._tree.living() if p.id in cleaners], CLEANER_SECONDS)
            self._end(freezer, min(self._plan.grace, CLEANER_SECONDS), leave=set(self.killed))

    def survivors(self) -> tuple[Remaining, ...]:
        return tuple(
            Remaining(process.pid, process.start_time, process.name, self._why_alive(process))
            for process in self._tree.living()
            if self._plan.signal in ENDING_SIGNALS or process.id in self._denied
        )

    def _end(self, freezer: Freezer, grace: float, leave: set[ProcessId]) -> None:
        if self._plan.signal == SIGTERM:
            deadline = time.monotonic() + grace
            # What a handler starts, perhaps to save a checkpoint, gets its SIGTERM once the others are gone.
            while wave := self._signal_all(freezer, SIGTERM, leave):
                self._wait(wave, deadline - time.monotonic())
                if time.monotonic() >= deadline:
                    break
            else:
                return
        for _ in range(KILL_ROUNDS):
            wave = self._signal_all(freezer, SIGKILL, leave | self.killed)
            if not wave:
                return
            self.killed.update(process.id for process in wave)
            self._wait(wave, STUCK_SECONDS)
            self._wait(wave, EXIT_SECONDS, lambda process: process.state == "running")

    def _signal_all(self, freezer: Freezer, number: int, leave: set[ProcessId]) -> list[ProcessSample]:
        """Signal the living members except `leave`, and return those that it reached."""
        forking = bool(self._tree.members.keys() - {target.id for target in self._plan.targets})
        with freezer.held(forking=forking):
            if number == SIGTERM:  # nothing more is started after SIGKILL
                self._tree.mark()
            living = self._tree.living()
            for process in living:
                if process.state == "stopped":
                    freezer.include(process)  # or it could not act on the signal
            due = [process for process in living if process.id not in leave]
            if number == SIGKILL or all(map(freezer.holds, living)):
                return [process for process in reversed(due) if self._send(process, number)]
        # A top process was left running. It must hear before its children end, or a script would go on to
        # its next line, and it must not end while they are stopped.
        return [process for process in due if self._send(process, number)]

    def _send(self, process: ProcessSample, number: int) -> bool:
        try:
            signals.send(process.id, number)
        except PermissionError:
            self._denied.add(process.id)
            return False
        except ProcessLookupError:
            pass  # counted as reached, so that another scan looks for its children
        return True

    def _wait(
        self,
        wave: list[ProcessSample],
        seconds: float,
        worth_it: Callable[[ProcessSample], bool] = lambda _: True,
    ) -> None:
        """Wait until the processes have ended. The scans also catch a new child before its parent is gone."""
        deadline = time.monotonic() + seconds
        awaited = {process.id for process in wave}
        pause = MIN_POLL
        while True:
            size = len(self._tree.members)
            self._tree.scan()
            left = deadline - time.monotonic()
            if left <= 0 or not any(p.id in awaited and worth_it(p) for p in self._tree.living()):
                return
            pause = MIN_POLL if len(self._tree.members) > size else min(pause * 1.2, MAX_POLL)
            time.sleep(min(pause, left))

    def _why_alive(self, process: ProcessSample) -> str:
        if process.id in self._denied:
            return no_permission(process.uid)
        if process.id not in self.killed:
            return "was born as the kill finished"
        if process.state == "disk-wait":
            return "is in an uninterruptible wait (D state), and will end when the kernel lets go of it"
        return "has been sent SIGKILL, and the kernel has not finished with it"
