"""Installs the Python hook in a job that is already running. It suits CPython 3.9 or newer.

jobtop sends this file with a call of `install` at its end, and the job's main thread runs it between two
bytecodes. The job's signal handlers can raise at any line, so nothing catches broadly.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_OWN_FRAMES = 4  # install, this file, and the two levels of the text that fetched it


def install(source: str, has_handler: bool, collect: bool, cuda: bool, reply: int) -> None:
    """Install the hook that `source` defines, collect if asked to, and write what happened as JSON.

    Only the kernel knows of a handler for SIGURG that native code has set, so jobtop tells `has_handler`.
    """
    frame = sys._getframe(_OWN_FRAMES - 1).f_back
    interrupted_file = frame.f_code.co_filename if frame else ""
    if interrupted_file.startswith("<frozen importlib"):  # it cannot be entered twice; jobtop asks again
        return
    if sys.modules["_thread"].get_native_id() != os.getpid():
        os.write(reply, b'{"obstacle":"thread"}')
        return
    hook: dict[str, Any] = {"__name__": "jobtop_late"}
    exec(compile(source, "<jobtop hook>", "exec", dont_inherit=True), hook)
    obstacle = "signal" if has_handler else _obstacle()
    if not obstacle:
        hook["_install"]()
    collected = collect and not hook["_is_bad_moment"](interrupted_file)
    cuda_freed = hook["_collect"](cuda) if collected else None
    freed = "" if cuda_freed is None else f',"cuda_freed":{cuda_freed}'
    os.write(reply, f'{{"obstacle":"{obstacle}","collected":{str(collected).lower()}{freed}}}'.encode())


def _obstacle() -> str:
    signals = sys.modules.get("_signal")
    if not signals or signals.getsignal(signals.SIGURG) != 0:
        return "signal"
    return "wakeup" if _has_foreign_wakeup_fd(signals) else ""


def _has_foreign_wakeup_fd(signals: "Any") -> bool:
    """Whether a library other than asyncio has a wakeup descriptor, and so may take SIGURG for a SIGTERM.

    Python tells that only as it sets another, so a pipe stands in for an instant and loses no signal.
    """
    events = sys.modules.get("asyncio.events")
    socket = getattr(getattr(events, "_get_running_loop", lambda: None)(), "_csock", None)
    asyncios = socket.fileno() if socket else -1
    found: list[int] = []
    reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    try:
        found.extend(
            map(signals.set_wakeup_fd, [writer])
        )  # no handler can run between the call and the store
    finally:
        if found:
            _restore_wakeup_fd(signals, found[0], reader, warn=found[0] == asyncios)
        os.close(reader)
        os.close(writer)
    return found[0] not in (-1, asyncios)


def _restore_wakeup_fd(signals: "Any", theirs: int, reader: int, warn: bool) -> None:
    try:
        signals.set_wakeup_fd(theirs, warn_on_full_buffer=warn)
        if theirs != -1:
            os.write(theirs, os.read(reader, 1 << 16))
    except BlockingIOError:  # no signal came meanwhile
        return
    except (OSError, ValueError) as error:
        if error.__traceback__ and error.__traceback__.tb_next:  # a handler raised it
            raise
        signals.set_wakeup_fd(-1)  # the job had closed its own, and ours is about to be
