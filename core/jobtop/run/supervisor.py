"""Starts the job, and passes on its signals, its stops and its exit status. Main thread only."""

import contextlib
import ctypes
import errno
import itertools
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from signal import SIGCHLD, SIGCONT, SIGINT, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH

from jobtop.run.ignored_signals import ignored_by_caller
from jobtop.run.signal_probe import SignalProbe
from jobtop.sample.process import ProcessId
from jobtop.sources.attached.helpers import is_marked, mark
from jobtop.sources.attached.peaks import Reaped, peak_rss
from jobtop.sources.commands import running_pids
from jobtop.sources.linux.procfs import Procfs
from jobtop.units import KIB, MIB

SPREAD_SECONDS = 0.05  # in which a sender that goes through a list of processes reaches them all

_PR_SET_CHILD_SUBREAPER = 36
_SI_KERNEL = 0x80
_BLOCK = 512
_OWN_THREAD = 0x20000000  # __WNOTHREAD: the monitor's helpers are another thread's children
_PEEK = os.WNOHANG | os.WNOWAIT | _OWN_THREAD
_STOPS = {SIGTSTP, SIGTTIN, SIGTTOU}
_FROM_TERMINAL = {SIGINT, SIGQUIT, SIGWINCH, *_STOPS}


class Supervisor:
    """The job's parent. They share a process group, so the terminal and a SIGKILL to the group reach both."""

    def __init__(
        self, command: Sequence[str], variables: Mapping[str, str], before_exec: Callable[[], None] | None
    ) -> None:
        """Start the job. Raises OSError if the command cannot be run."""
        self._inherited = set(self._children())  # a shell's `> >(tee log)` is one, and is not the job's
        _mark_trees({process.pid for process in self._inherited})
        ctypes.CDLL(None).prctl(*map(ctypes.c_ulong, (_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)))
        ignored = ignored_by_caller()
        if signal.signal(SIGCHLD, signal.SIG_DFL) == signal.SIG_IGN:  # jobtop would lose the exit status
            ignored.add(SIGCHLD)
        # Blocked and never handled, so that the job inherits what jobtop did, such as nohup's SIGHUP.
        self._signals = signal.valid_signals()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, self._signals)

        def prepare() -> None:
            if before_exec:
                before_exec()
            for number in ignored:
                signal.signal(number, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

        self._job = _start(command, variables, prepare)
        self.pid = self._job.pid
        mark(os.getpid())
        self.input: int | None = None  # the inode of the job's standard input
        self.output: os.stat_result | None = None  # its standard output, which every worker inherits
        with contextlib.suppress(OSError):
            self.input = os.fstat(0).st_ino
        with contextlib.suppress(OSError):
            self.output = os.fstat(1)
        # A peak RSS outlasts exec, so the job's is at least that of jobtop, from which it was forked.
        self._own_size = 0
        with contextlib.suppress(OSError):
            self._own_size = peak_rss(Procfs(), os.getpid())
        self._reaped, self._reaping = Reaped(largest=0, io=0), threading.Lock()
        _release_streams()
        self._probe = SignalProbe()
        self.helper_sessions: Collection[int] = ()  # of the commands that jobtop starts beside the job
        self._stop: int | None = None
        self._interrupted = False

    def wait(self, heard: Callable[[signal.struct_siginfo], None]) -> int:
        """Wait for the job and return its wait status. It stays a zombie until `reap`, to keep its pid.

        `heard` is told of each signal at once, and must not block.
        """
        while (status := self._reap_others()) is None:
            self._stop_with_job()
            first = signal.sigwaitinfo(self._signals)
            if first.si_signo != SIGCHLD:
                heard(first)
                time.sleep(SPREAD_SECONDS)
                self._forward([first, *self._pending(heard)])
        self._interrupted |= any(map(_is_ctrl_c, self._pending(heard)))
        self._probe.close()
        return status

    def reap(self) -> Reaped:
        """Reap the job and return its resource usage. Any thread may call it, and more than once."""
        with self._reaping:
            if self._job.returncode is None:
                self._job.returncode = self._wait_for(self.pid)
            return self._reaped

    def bystanders(self) -> set[int]:
        """The children of jobtop that are not the job's. Any thread may ask."""
        # Never 0, which is the id of a session that began in another pid namespace.
        helpers = set(filter(None, (self._probe.pid, *self.helper_sessions, *running_pids())))
        return {process.pid for process in self._inherited} | helpers

    def orphans(self) -> list[ProcessId]:
        """The processes that the job has left behind, once it has been reaped."""
        self._reap_others()
        return [child for child in self._children() if not self._is_bystander(child.pid)]

    def exit_status(self, status: int) -> int:
        code = os.waitstatus_to_exitcode(status)
        if code == -SIGINT and self._interrupted and os.getsid(0) != os.getpid():
            # The shell above abandons its script or loop only if its child dies of the Ctrl-C.
            signal.signal(SIGINT, signal.SIG_DFL)
            _raise(SIGINT)
        return code if code >= 0 else 128 - code

    def _pending(self, heard: Callable[[signal.struct_siginfo], None]) -> list[signal.struct_siginfo]:
        # Bounded, so that a flood cannot keep jobtop from noticing the job's end.
        pending = list(itertools.islice(iter(lambda: signal.sigtimedwait(self._signals, 0), None), 1024))
        for info in pending:
            heard(info)
        return pending

    def _forward(self, received: list[signal.struct_siginfo]) -> None:
        self._interrupted |= any(map(_is_ctrl_c, received))
        delivered = self._probe.saw({info.si_signo for info in received})
        delivered |= {i.si_signo for i in received if i.si_code == _SI_KERNEL} & _FROM_TERMINAL
        if os.getpgid(self.pid) != os.getpgrp():
            delivered = set()
        for info in received:
            number = info.si_signo
            if number in _STOPS or number == SIGCONT:
                self._stop = None if number == SIGCONT else number
            # jobtop's own SIGPIPE or SIGXCPU is not the job's, nor is what the job sends to its parent.
            own = number == SIGCHLD or (number == signal.SIGXCPU and info.si_code == _SI_KERNEL)
            if own or number in delivered or info.si_pid in (os.getpid(), self.pid):
                continue
            with contextlib.suppress(PermissionError):  # it has become another user, as sudo does
                os.kill(self.pid, number)
            if number < signal.SIGRTMIN:  # the kernel merges these too
                delivered.add(number)

    def _stop_with_job(self) -> None:
        """Stop jobtop once the job has stopped. The job may first tidy the terminal, or carry on."""
        if self._stop and os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | _PEEK):
            number, self._stop = self._stop, None
            if self._reap_others() is None:
                _raise(number)

    def _reap_others(self) -> int | None:
        """Reap adopted orphans. Returns the job's wait status if it has ended."""
        with contextlib.suppress(ChildProcessError):
            while child := os.waitid(os.P_ALL, 0, os.WEXITED | _PEEK):
                if child.si_pid == self.pid and self._job.returncode is None:
                    return child.si_status << 8 if child.si_code == os.CLD_EXITED else child.si_status
                if self._is_bystander(child.si_pid):
                    os.waitpid(child.si_pid, 0)
                else:
                    self._wait_for(child.si_pid)
        return None

    def _is_bystander(self, pid: int) -> bool:
        return pid in self.bystanders() or os.getsid(pid) in self.helper_sessions or is_marked(Procfs(), pid)

    def _wait_for(self, pid: int) -> int:
        """Reap a process of the job, and add up what it used. Returns its wait status."""
        _, status, usage = os.wait4(pid, 0)
        largest = usage.ru_maxrss * KIB if usage.ru_maxrss * KIB > self._own_size + MIB else 0
        io = (usage.ru_inblock + usage.ru_oublock) * _BLOCK
        self._reaped = Reaped(max(largest, self._reaped.largest), io + self._reaped.io)
        return status

    def _children(self) -> list[ProcessId]:
        if not _has_child(os.P_ALL, 0):
            return []
        procfs = Procfs()
        pids = [pid for pid in procfs.pids() if _has_child(os.P_PID, pid)]
        return [procfs.stat(pid).id for pid in pids]


def _mark_trees(pids: set[int]) -> None:
    """Mark these and their descendants, since jobtop will adopt their orphans along with the job's."""
    while pids:
        for pid in pids:
            mark(pid)
        pids = {process.pid for process in Procfs().processes() if process.ppid in pids}


def _start(
    command: Sequence[str], variables: Mapping[str, str], prepare: Callable[[], None]
) -> subprocess.Popen[bytes]:
    def start(arguments: Sequence[str]) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            arguments,
            env=variables,
            close_fds=False,
            preexec_fn=prepare,  # noqa: PLW1509 (no threads yet)
        )

    if not command[0]:
        raise FileNotFoundError(command[0])
    try:
        return start(command)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    return start(["/bin/sh", "-c", 'exec "$0" "$@"', *command])  # a script with no #! line


def _release_streams() -> None:
    """Replace standard input and output with /dev/null, so that a pipe closes when the job closes it.

    A closed stream is replaced too, so that no file of jobtop's gets its number.
    """
    with contextlib.suppress(OSError):
        while (null := os.open(os.devnull, os.O_RDWR)) <= 2:
            pass
        os.dup2(null, 0)
        os.dup2(null, 1)
        os.close(null)


def _has_child(kind: int, pid: int) -> bool:
    try:
        os.waitid(kind, pid, os.WEXITED | _PEEK)
    except ChildProcessError:
        return False
    return True


def _is_ctrl_c(info: signal.struct_siginfo) -> bool:
    return info.si_signo == SIGINT and info.si_code == _SI_KERNEL


def _raise(number: int) -> None:
    signal.raise_signal(number)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    signal.pthread_sigmask(signal.SIG_BLOCK, {number})
