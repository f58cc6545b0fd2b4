"""Leaks garbage that only a collection can free. Like each workload, it ends when its input closes."""

import gc
import select
import weakref

STEP_SECONDS = 0.2
BATCH = 256 << 10
MAX_BYTES = 320 << 20  # then it collects by itself, so that the demo can never hurt the machine


class Batch:
    def __init__(self) -> None:
        self.data = b"x" * BATCH
        self.cycle = self


def main() -> None:
    gc.disable()
    batches = weakref.WeakSet[Batch]()
    while not select.select([0], [], [], STEP_SECONDS)[0]:
        batches.add(Batch())
        if len(batches) * BATCH >= MAX_BYTES:
            gc.collect()


if __name__ == "__main__":
    main()
