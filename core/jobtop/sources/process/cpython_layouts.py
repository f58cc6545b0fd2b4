"""Where CPython keeps its queue of pending calls, in release builds for x86-64.

These offsets are private to CPython. tests/core/sources/test_cpython.py checks each against its headers.
"""

from typing import NamedTuple


class Layout(NamedTuple):
    # In _PyRuntimeState:
    initialized: int
    finalizing: int
    interpreters: int  # the newest
    main_interpreter: int
    # In PyInterpreterState:
    runtime: int
    # In the runtime from 3.12 on, and in the interpreter before. It moved between two releases of 3.13.
    queues: tuple[int, ...]
    # In struct _pending_calls:
    flag: int  # calls_to_do, or npending from 3.13 on
    calls: int
    first: int
    last: int
    slots: int
    slot_size: int
    breaker: int  # in the interpreter, and in each PyThreadState from 3.13 on
    # Read only to prove the layout:
    lock: int | None = None  # in the queue
    recursion_limit: int | None = None  # in the interpreter
    capacity: int | None = None  # in the queue
    # To find the main thread's state:
    threads: int = 0  # in the interpreter
    next_thread: int = 0
    thread_id: int = 0


_3_9 = Layout(
    initialized=12,
    finalizing=16,
    interpreters=32,
    main_interpreter=40,
    runtime=16,
    queues=(80,),
    flag=8,
    calls=16,
    first=528,
    last=532,
    slots=32,
    slot_size=16,
    breaker=72,
    lock=0,
    recursion_limit=64,
)
_3_11 = _3_9._replace(
    initialized=16,
    finalizing=24,
    interpreters=40,
    main_interpreter=48,
    runtime=40,
    queues=(112,),
    breaker=100,
    recursion_limit=96,
)
LAYOUTS = {
    9: _3_9,
    10: _3_9._replace(breaker=68),
    11: _3_11,
    12: _3_11._replace(
        runtime=96,
        queues=(2016,),
        flag=16,
        calls=24,
        first=536,
        last=540,
        breaker=368,
        lock=8,
        recursion_limit=376,
    ),
    13: Layout(
        initialized=600,
        finalizing=608,
        interpreters=632,
        main_interpreter=640,
        runtime=7376,
        queues=(2640, 2664),
        flag=12,
        calls=24,
        first=7224,
        last=7228,
        slots=300,
        slot_size=24,
        breaker=24,
        capacity=16,
        threads=7344,
        next_thread=8,
        thread_id=160,
    ),
}
MAIN_CAPACITY = 32  # of the main thread's queue in 3.13; an interpreter's own holds 300
