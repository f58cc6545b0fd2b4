"""A healthy job: a little work for each request, and steady memory."""

import hashlib
import itertools
import select

REQUEST_SIZES = (2 << 20, 3 << 20, 1 << 20)

if __name__ == "__main__":
    for size in itertools.cycle(REQUEST_SIZES):
        hashlib.sha256(b"x" * size)
        if select.select([0], [], [], 0.1)[0]:
            break
