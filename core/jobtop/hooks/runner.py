"""Calls one function of a module of jobtop's inside a job, on CPython 3.8 or newer.

jobtop leaves this file in the hook's mailbox, with a call of `serve` at its end. It imports only modules that
are built in, since a job's own files can hide any other.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ESCAPES = {code: f"\\u{code:04x}" for code in (*range(32), ord('"'), ord("\\"))}


def serve(mailbox: int, kept: "dict[str, Any]", request: "dict[str, Any]") -> None:
    """Replace the request in the mailbox by a NUL, its id and its answer as JSON, and a last NUL."""
    handlers = _signal_handlers()
    try:
        if kept.get("session") != request["session"]:
            kept.clear()
            if request["source"] is None:
                raise LookupError("another request came between two steps of this one")
            module = {"__name__": "jobtop_request"}
            exec(compile(request["source"], request["file"], "exec", dont_inherit=True), module)
            kept.update(session=request["session"], module=module)
        answer = _json({"value": kept["module"][request["function"]](*request["arguments"])})
    except Exception as error:
        if _came_from_handler(error, handlers, request["file"]):
            raise
        answer = _json({"error": f"{type(error).__name__}: {error}"[:200]})
    finally:
        if request["last"]:
            kept.pop("module", {}).clear()  # its functions and its globals refer to each other
            kept.clear()
    if request["id"].encode() in os.pread(mailbox, 80, 0):  # else its jobtop has stopped waiting
        os.ftruncate(mailbox, 0)  # or the request's NUL could be read as the end of a half-written answer
        os.pwrite(mailbox, f"\0{request['id']}{answer}\0".encode(errors="replace"), 0)


def _signal_handlers() -> "list[object]":
    """The code of each of the job's signal handlers."""
    signals, codes = sys.modules["_signal"], []
    for number in range(1, signals.NSIG):
        handler = signals.getsignal(number)
        if callable(handler):
            handler = getattr(handler, "func", handler)  # a functools.partial
            codes.append(getattr(handler, "__code__", getattr(type(handler).__call__, "__code__", None)))
    return codes


def _came_from_handler(error: Exception, handlers: "list[object]", file: str) -> bool:
    """Whether a signal handler of the job's raised it, so that the job must get it."""
    step = error.__traceback__
    while step and (inner := step.tb_next):
        frame = inner.tb_frame
        if frame.f_code in handlers:
            return True
        # A handler of any other kind is known by its argument, the frame that it interrupted.
        if frame.f_code.co_filename != file and any(v is step.tb_frame for v in frame.f_locals.values()):
            return True
        step = inner
    return False


def _json(value: object) -> str:
    if value is None or (isinstance(value, float) and value - value != 0):  # JSON has no infinity or NaN
        return "null"
    if isinstance(value, (int, float)):
        return str(value).lower()
    if isinstance(value, str):
        return f'"{value.translate(_ESCAPES)}"'
    if isinstance(value, dict):
        return "{" + ",".join(f"{_json(str(key))}:{_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ",".join(map(_json, value)) + "]"
    raise TypeError(f"JSON has no {type(value).__name__}")
