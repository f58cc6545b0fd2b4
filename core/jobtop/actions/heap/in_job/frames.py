"""Reads the local variables of frames, and leaves the frames as they were."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    from jobtop.actions.heap.in_job.classes import attempt
    from jobtop.actions.heap.in_job.native import stored_locals

    Variables = list[tuple[str, Any]]

_IS_FUNCTION = 1  # in a code object's flags; any other frame's variables are a module's or a class's
_MAX_FRAMES = 4000
_COPIES_LOCALS = sys.hexversion < 0x030D0000


def locals_of(frame: "FrameType", watched: bool = False) -> "Variables | None":
    """A frame's variables, or None if reading them could change them.

    Before 3.13, `f_locals` refreshes a copy, which `locals()` shares and which keeps its values alive.
    """
    code = frame.f_code
    if not code.co_flags & _IS_FUNCTION:
        return []
    if not _COPIES_LOCALS:
        return attempt(list, frame.f_locals.items()) or []
    if "locals" in code.co_names:
        return None
    copy = frame.f_locals
    variables = list(copy.items())
    if copy is not frame.f_locals:
        copy = stored_locals(frame) or {}
    names = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
    # A debugger or a profiler writes the copy back to the frame, and `exec` keeps its own variables in it.
    if not watched and frame.f_trace is None and names.issuperset(copy) and sys.getrefcount(copy) <= 3:
        copy.clear()
    return variables


def running_frames() -> "list[tuple[FrameType, Variables | None]]":
    """The job's frames with their variables: the main thread's first, and each thread's outermost first."""
    threads = sys._current_frames()
    me = sys.modules["_thread"].get_ident()
    found: list[tuple[FrameType, Variables | None]] = []
    for ident in sorted(threads, key=lambda ident: (ident != me, ident)):
        frame: FrameType | None = threads.pop(ident)
        stack = []
        passed: set[int] = set()  # a profiler's callback has the frame that it watches as an argument
        while frame and len(found) < _MAX_FRAMES:
            if not _is_jobtops(frame):
                variables = locals_of(frame, id(frame) in passed)
                passed = {id(value) for _, value in variables or ()}
                stack.append((frame, variables))
            frame = frame.f_back
        found += reversed(stack)
    return found


def _is_jobtops(frame: "FrameType") -> bool:
    name = frame.f_globals.get("__name__")
    return frame.f_code.co_filename.startswith("<jobtop") or (
        type(name) is str and name in ("jobtop_gc", "jobtop_cuda")
    )
