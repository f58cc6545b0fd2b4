"""Collects in Python 3.14 or newer with no hook, by `sys.remote_exec` from the target's own interpreter."""

import re

from msgspec.structs import replace

from jobtop.actions.gc.method import Answer, PendingRequest, target_of
from jobtop.actions.gc.outcome import Target
from jobtop.actions.inject.helper import Helper, check_user
from jobtop.actions.inject.target_process import TargetProcess
from jobtop.errors import RefusedError
from jobtop.sources.process.interpreter import interpreter_of
from jobtop.sources.process.launch import read_launch

WARNING = "this runs code inside it, and a SIGTERM or Ctrl-C that arrives at that moment can be lost"

# It removes its own file, which tells the helper that it has run, however late that is.
_SCRIPT = """
import gc, os, sys
try:
    gc.collect()
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if CUDA and cuda and cuda.is_initialized():
        cuda.empty_cache()
    import ctypes
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
finally:
    os.unlink(PATH)
"""
_HELPER = """
import os, sys, tempfile, time
pid, cuda, script = sys.argv[1:]
number, path = tempfile.mkstemp(prefix="jobtop-gc-", suffix=".py")
os.write(number, f"PATH, CUDA = {path!r}, {cuda}{script}".encode())
try:
    sys.remote_exec(int(pid), path)
except BaseException:
    os.unlink(path)
    raise
deadline = time.monotonic() + 60
while os.path.exists(path) and time.monotonic() < deadline:
    time.sleep(0.01)
"""


def offer(proc: TargetProcess) -> Target | None:
    procfs, process = proc.procfs, proc.procfs.stat(proc.pid)
    found = proc.read(lambda: interpreter_of(procfs, replace(process, launch=read_launch(procfs, process))))
    version = found and found.runtime == "Python" and re.match(r"3\.(\d{1,3})", found.version or "")
    if not version or int(version[1]) < 14:
        return None
    if proc.contained:
        raise RefusedError(f"{proc} has no hook and is in a container; run jobtop gc inside that")
    check_user(proc)
    return target_of(proc, "remote-exec", "sys.remote_exec, since it has no hook", warning=WARNING)


def ask(proc: TargetProcess, target: Target, cuda: bool) -> PendingRequest:
    if not offer(proc):
        raise RefusedError(f"{proc} is no longer Python 3.14 or newer")
    command = [proc.executable, "-I", "-S", "-c", _HELPER, str(proc.pid), str(cuda), _SCRIPT]
    helper = Helper(proc, command)

    def poll() -> Answer | None:
        status = helper.status()
        if status is None:
            return None
        failure = f"sys.remote_exec failed ({helper.last_error()}); start it with `jobtop run`"
        return Answer(failure=failure if status else None)

    return PendingRequest(poll, "it has not finished; a long call or sleep holds it up", close=helper.close)
