"""Runs inside a job, through its hook, and gives the stacks of its threads in the form that py-spy does."""

import sys
from types import FrameType


def stacks() -> "list[dict[str, object]]":
    """The threads, with the main one last. That one runs this, and its stack starts below the hook."""
    frames = sys._current_frames()
    main = sys.modules["_thread"].get_ident()
    del frames[main]
    frame: FrameType | None = sys._getframe()
    while frame and "_ADVERT_SIZE" not in frame.f_globals:
        frame = frame.f_back
    while frame and "_ADVERT_SIZE" in frame.f_globals:
        frame = frame.f_back
    # `threading.enumerate` takes a lock, which the interrupted thread may hold.
    known = dict(getattr(sys.modules.get("threading"), "_active", {}))
    return [
        {
            "thread_id": ident,
            "thread_name": getattr(known.get(ident), "_name", None),
            "os_thread_id": getattr(known.get(ident), "_native_id", None),
            "frames": _listed(innermost),
        }
        for ident, innermost in (*frames.items(), (main, frame))
    ]


def _listed(frame: "FrameType | None") -> "list[dict[str, object]]":
    listed: list[dict[str, object]] = []
    while frame:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        listed.append({"name": name, "filename": code.co_filename, "line": frame.f_lineno or 0})
        frame = frame.f_back
    return listed
