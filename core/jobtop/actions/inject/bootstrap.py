"""The short text that a Python with no hook is made to run, and jobtop's half of the exchange with it.

The text opens a pipe, marks it with a token as its time of access, and waits briefly for jobtop to fill it
and clear the mark. It then runs what is in the pipe. So the job reads no file of jobtop's, and only its own
user or root can give it code. A text that runs after its deadline, or in a fork, does nothing.
"""

import contextlib
import os
import secrets
import select

from jobtop.actions.inject.target_process import TargetProcess

JOB_WAITS = 0.2  # seconds for jobtop to fill the pipe, which the job loses if jobtop has been killed
PIPE_SIZE = 1 << 16

# It uses only `posix`, which no file of the job's can hide and which gevent and freezegun leave alone. The
# numbers have fixed widths, so a job that reads one text while the next is written still gets valid code.
_FETCH = f"""import posix as o
if o.getpid()==%08d. and o.times()[4]<%014.2f:
 r,w=o.pipe2({os.O_NONBLOCK | os.O_CLOEXEC})
 try:
  t=%010d.;o.utime(r,(t,t));d=o.times()[4]+{JOB_WAITS}
  while o.fstat(r)[7]==t and o.times()[4]<d:o.sched_yield()
  o.fstat(r)[7]or exec(o.read(r,{PIPE_SIZE}),dict(REPLY=w))
 finally:o.close(r);o.close(w)
"""
# CPython would print an exception that left the text, and the job would not get it. One from a signal handler
# of the job's is therefore raised again by a pending call, queued by `q`. It counts as the job's if it
# comes from a module, as jobtop's code is in none, or if it is a KeyboardInterrupt or the like.
_RAISE_AGAIN = """import sys
x,e,t=sys.exc_info()
while t.tb_next:t=t.tb_next
t="__spec__"in t.tb_frame.f_globals;e=[e.with_traceback(None)]
if t and x not in(MemoryError,RecursionError)or Exception not in x.mro():
 import _ctypes as c,_functools as f
 p=type("",(c._SimpleCData,),dict(_type_="P"));s=f.partial(c.dlsym,c.dlopen(None))
 x=type("",(),dict(__bool__=lambda _:(_ for _ in()).throw(e.pop())))();c.Py_INCREF(x)
 q=f.partial(c.call_function,s("Py_AddPendingCall"),(p(s("PyObject_IsTrue")),p(id(x))))
"""


class Bootstrap:
    """One attempt to give a process some code. What that code writes to its `REPLY` comes back."""

    def __init__(self, proc: TargetProcess, code: bytes, seconds: float) -> None:
        self._proc, self._code = proc, code
        self._token = 1 + secrets.randbelow(10**9)
        self._reader: int | None = None
        self._fetch = _FETCH % (proc.credentials.inner_pid, os.times().elapsed + seconds, self._token)

    def text(self, as_script: bool) -> str:
        """The text. A script has globals of its own, and a pending call has those of the job's `__main__`."""
        # CPython runs no pending call inside another, but it would run one inside a script, so that must wait
        # until the script's globals are deleted.
        if as_script:
            again = f"{_RAISE_AGAIN} globals().pop('k').append(type('',(),dict(__del__=staticmethod(q)))())"
            return f"k=[]\ntry:exec('''{self._fetch}''',{{}})\nexcept:exec({again!r},dict(k=k))\n"
        return f"try:exec('''{self._fetch}''',{{}})\nexcept:exec('''{_RAISE_AGAIN} q()''',{{}})\n"

    @property
    def sent(self) -> bool:
        return self._reader is not None

    def send(self) -> None:
        """Fill the text's pipe, if the process has opened it yet."""
        folder = f"{self._proc.folder}/fd"
        for number in os.listdir(folder):
            with contextlib.suppress(FileNotFoundError):
                if os.readlink(f"{folder}/{number}").startswith("pipe:") and self._fill(f"{folder}/{number}"):
                    return

    def reply(self) -> bytes | None:
        """What the code wrote, or None while the text runs. It is empty if the code was not run."""
        if self._reader is None:
            return None
        poll = select.poll()
        poll.register(self._reader, select.POLLHUP)
        if not poll.poll(0):
            return None
        text = os.read(self._reader, PIPE_SIZE)
        return b"" if self._code.startswith(text) else text

    def close(self) -> None:
        if self._reader is not None:
            os.close(self._reader)

    def _fill(self, path: str) -> bool:
        # O_PATH pins the pipe without opening it, so the process cannot swap it after the checks.
        pinned = os.open(path, os.O_PATH)
        try:
            path, pipe = f"/proc/self/fd/{pinned}", os.fstat(pinned)
            if (pipe.st_atime, pipe.st_uid) != (self._token, self._proc.credentials.uid):
                return False
            if not os.readlink(path).startswith("pipe:"):
                return False
            self._reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            with open(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as writer:
                if writer.write(self._code) == len(self._code):  # a user with many pipes gets small ones
                    os.utime(path, (0, 0))
            return True
        finally:
            os.close(pinned)
