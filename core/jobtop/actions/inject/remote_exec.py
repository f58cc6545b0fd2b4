"""Makes Python 3.14 or newer run a text, by `sys.remote_exec` from the target's own interpreter."""

import os
import re

from jobtop.actions.inject.helper import Helper, check_user
from jobtop.actions.inject.target_process import TargetProcess
from jobtop.errors import RefusedError

# The script removes its own file, which tells the helper that it has begun, however late that is. The file is
# the target's user's, in a folder where nobody else can replace it.
_HELPER = """
import os, sys, tempfile, time
pid, text = sys.argv[1:]
number, path = tempfile.mkstemp(prefix="jobtop-gc-", suffix=".py")
os.write(number, text.replace("import posix as o", f"import posix as o;o.unlink({path!r})", 1).encode())
try:
    sys.remote_exec(int(pid), path)
except BaseException:
    os.unlink(path)
    raise
deadline = time.monotonic() + 60
while os.path.exists(path) and time.monotonic() < deadline:
    time.sleep(0.002)
"""


class RemoteExec:
    as_script = True

    def __init__(self, proc: TargetProcess) -> None:
        if proc.contained:
            raise RefusedError(f"{proc} has no hook and is in a container; run jobtop inside that")
        if not re.fullmatch(r"python[\d.]*t?", os.path.basename(proc.executable)):
            raise RefusedError(
                f"{proc} has no hook, and its program is not a `python` that can be run to add one; "
                "start it with `jobtop run -- COMMAND`"
            )
        check_user(proc)
        self._proc = proc
        self._helper: Helper | None = None

    def send(self, text: str) -> None:
        self.close()
        command = [self._proc.executable, "-I", "-S", "-c", _HELPER, str(self._proc.pid), text]
        self._helper = Helper(self._proc, command)

    def is_taken(self) -> bool:
        if not self._helper or (status := self._helper.status()) is None:
            return False
        if status:
            raise RefusedError(
                f"sys.remote_exec failed on {self._proc} ({self._helper.last_error()}); "
                "start it with `jobtop run -- COMMAND`"
            )
        return True

    def close(self) -> None:
        if self._helper:
            self._helper.close()
            self._helper = None
