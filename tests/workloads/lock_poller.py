"""Polls for a flock. Arguments: the path, and `reopens`, `keeps-open`, `works` or `bystander`."""

import contextlib
import fcntl
import sys
import time

path, how = sys.argv[1:]
with contextlib.ExitStack() as stack:
    kept = stack.enter_context(open(path, "a")) if how in {"keeps-open", "works"} else None
    print("polling", flush=True)
    while True:
        if how != "bystander":
            with (
                contextlib.suppress(BlockingIOError),
                contextlib.nullcontext(kept) if kept else open(path, "a") as file,
            ):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
        if how != "works":
            time.sleep(0.05)
