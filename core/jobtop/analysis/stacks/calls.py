"""Tells from a thread's stack whom it waits for, and which frame is the program's own."""

import os
from typing import Literal

from jobtop.patterns import pattern
from jobtop.sample.stacks import Frame, Thread

Kind = Literal[
    "own",  # it runs, or is blocked on something that no known library arranged
    "timer",
    "queue",  # for an item or an event, which another thread or process should bring
    "join",  # for a thread, a child or a pool to finish its work
    "serving",  # for requests from outside
    "collective",  # for the other ranks
    "rendezvous",  # for the other ranks to start
]

WORKING_PERCENT = 3  # of a CPU; a thread that only polls uses less
WORKING_BYTES = 1024  # more than a line that says that it still waits
MIN_WAKES = 2  # a single one may be a signal's

_COLLECTIVE = pattern(
    r"_?(all_?(reduce|gather|to_?all)|reduce_scatter|broadcast|(monitored_)?barrier|wait_for_everyone"
    r"|sync_global_devices|process_allgather)(_\w+)?"
)
_RENDEZVOUS = pattern(r"(^|\.)(init_process_group|_store_based_barrier|_create_c10d_store|next_rendezvous)$")
_DISTRIBUTED = pattern(r"/torch/(distributed/distributed_c10d|nn/parallel/distributed)\.py$")
_BACKWARD = pattern(r"/torch/autograd/(graph|__init__)\.py$")
_SERVING = pattern(r"/(socketserver|asyncio/base_events|asyncio/runners|waitress/server)\.py$|/zmq/")
_JOIN = pattern(
    r"/(subprocess|multiprocessing/(pool|process|popen_\w+|spawn)|concurrent/futures/_base|joblib/parallel"
    r"|torch/utils/data/dataloader)\.py$"
)
_JOINS = frozenset(
    {"join", "wait", "poll", "_wait", "get", "next", "result", "communicate", "as_completed", "_retrieve"}
    | {"_try_get_data", "_shutdown_workers"}
)
_PROCESSES = pattern(r"/(subprocess|multiprocessing/(process|popen_\w+|spawn)|data/dataloader)\.py$")
_QUEUE = pattern(
    r"/(threading|queue|selectors|multiprocessing/(queues|connection)|concurrent/futures/thread)\.py$"
)
# Where a program's own code is itself an installed package, its frames still say more than these.
_PLUMBING = pattern(r"^<|/torch/|/lib(64)?/python[\d.]+t?/(?!(site|dist)-packages/)|/bin/[^/.]+$")


def name_of(frame: Frame) -> str:
    """A function's name without its class, which only Python 3.11 and newer give."""
    return frame.function.rpartition(".")[2]


def own_frame(frames: tuple[Frame, ...]) -> Frame | None:
    return next((frame for frame in frames if not frame.library), None)


def place_of(frames: tuple[Frame, ...]) -> Frame | None:
    """The frame to name: the innermost of the program's own, or else of a package, or else of all."""
    packages = (frame for frame in frames if not _PLUMBING.search(frame.file))
    return own_frame(frames) or next(packages, frames[0] if frames else None)


def calls_of(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
    """The library frames below the program's own innermost one."""
    own = own_frame(frames)
    return frames[: frames.index(own)] if own else frames


def located(frame: Frame) -> str:
    """A frame in words: `load_shard (data.py:88)`."""
    return f"{frame.function} ({os.path.basename(frame.file)}:{frame.line})"


def collective_of(thread: Thread) -> Frame | None:
    """The frame of the collective that a thread is in, if it is in one."""
    calls = calls_of(thread.frames)
    for frame in reversed(calls):
        if _RENDEZVOUS.search(frame.function):
            return frame
    for frame in calls:
        if _COLLECTIVE.fullmatch(name_of(frame)):
            return frame
    if calls and _DISTRIBUTED.search(calls[0].file):
        return calls[0]
    # DDP reduces gradients there. A backward pass that computes has a running thread, or moves on.
    if calls and _BACKWARD.search(calls[0].file) and thread.wait != "running":
        return next((frame for frame in calls if name_of(frame) == "backward"), calls[0])
    return None


def join_of(thread: Thread) -> Frame | None:
    """The frame in which a thread waits for other threads or processes to finish their work."""
    for frame in reversed(calls_of(thread.frames)):
        is_thread = frame.file.endswith("/threading.py") and name_of(frame) in {"join", "_shutdown"}
        if is_thread or (name_of(frame) in _JOINS and _JOIN.search(frame.file)):
            return frame
    return None


def joins_process(thread: Thread) -> bool:
    """Whether it waits for another process to finish its work, and so for none of its own threads."""
    join = join_of(thread)
    return thread.wait == "child" or bool(join and _PROCESSES.search(join.file))


def in_idle_loop(thread: Thread) -> bool:
    """Whether it waits in asyncio's loop itself. The tasks that wait there are on no stack."""
    calls = calls_of(thread.frames)
    return thread.wait == "poll" and any(f.file.endswith("/asyncio/base_events.py") for f in calls[:2])


def kind_of(thread: Thread) -> Kind:
    if frame := collective_of(thread):
        return "rendezvous" if _RENDEZVOUS.search(frame.function) else "collective"
    calls = calls_of(thread.frames)
    if thread.wait in {"running", "disk", "stopped"}:
        return "own"
    if thread.wait in {"connection", "input"} or any(_SERVING.search(frame.file) for frame in calls):
        return "serving"
    if thread.wait == "child" or join_of(thread):
        return "join"
    if thread.wait in {"timer", "signal"}:
        return "timer"
    if calls and _QUEUE.search(calls[0].file):
        return "queue"
    # A worker that waits for its turn at a pool's queue holds no lock of the program's.
    return "queue" if any(frame.file.endswith("multiprocessing/queues.py") for frame in calls) else "own"


def is_still(thread: Thread) -> bool:
    """Whether its stack held over all looks, and the kernel gives no sign that it was elsewhere between."""
    if not thread.held or (thread.written or 0) > WORKING_BYTES:
        return False
    if thread.wait == "running":
        return True
    if (thread.cpu_percent or 0) >= WORKING_PERCENT:
        return False
    # A collective sleeps until it is complete, unless it polls on a timer.
    was_woken = (thread.wakes or 0) >= MIN_WAKES and thread.wait == "lock"
    return not (was_woken and kind_of(thread) == "collective")
