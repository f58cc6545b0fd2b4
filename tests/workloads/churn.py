"""Drops 2 MiB in a cycle at each step: too few objects for Python's own collector to notice in time.

With `leak`, it keeps them instead. With `hurry`, it does not pause between steps.
"""

import sys
import time
import zlib

kept, checksum = [], 0
for step in range(200):
    cycle = [bytes([step]) * (2 << 20)]
    cycle.append(cycle)
    checksum = zlib.crc32(cycle[0], checksum)
    if "leak" in sys.argv:
        kept.append(cycle)
    time.sleep(0 if "hurry" in sys.argv else 0.04)
print(checksum)
