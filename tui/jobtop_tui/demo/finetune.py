"""A job that is aborted, and leaves its data loader's workers behind."""

import os
import signal
from pathlib import Path

WORKERS = 4
BATCH = 6 << 20


def work(ready: int) -> None:
    Path("/proc/self/comm").write_text("pt_data_worker")
    batch = b"x" * BATCH
    os.write(ready, batch[:1])
    os.read(0, 1)
    os._exit(0)


def main() -> None:
    wait, ready = os.pipe()
    for _ in range(WORKERS):
        if not os.fork():
            work(ready)
        os.read(wait, 1)
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
