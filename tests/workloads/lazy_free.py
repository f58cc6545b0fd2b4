"""Fills blocks of 8 MiB and frees each with MADV_FREE: lazy_free.py MIB_PER_SECOND TOTAL_MIB [reuse]

With `reuse` it writes to each block again, and so does leak.
"""

import mmap
import sys
import time

BLOCK = 8 << 20
rate, total, blocks = float(sys.argv[1]), int(sys.argv[2]), []


def fill(block):
    block[:: mmap.PAGESIZE] = b"x" * (BLOCK // mmap.PAGESIZE)


print("ready", flush=True)
while 8 * len(blocks) < total:
    blocks.append(block := mmap.mmap(-1, BLOCK, flags=mmap.MAP_PRIVATE))
    fill(block)
    block.madvise(mmap.MADV_FREE)
    if sys.argv[3:]:
        fill(block)
    time.sleep(8 / rate)
print("done", flush=True)
sys.stdin.read()
