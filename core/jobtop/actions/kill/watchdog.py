"""A program that continues what a kill has stopped, should jobtop die first.

Each line of its input is a pid and its start in ticks, and an empty line takes back those before it.
It is run by path, with the standard library alone.
"""

import contextlib
import os
import signal
import sys


def main() -> None:
    stopped = []
    for line in sys.stdin.buffer:
        if line.strip():
            stopped.append(line.split())
        else:
            stopped.clear()
    for pid, start in reversed(stopped):
        with contextlib.suppress(OSError), open(f"/proc/{int(pid)}/stat", "rb") as stat:
            if stat.read().rpartition(b")")[2].split()[19:20] == [start]:
                os.kill(int(pid), signal.SIGCONT)


if __name__ == "__main__":
    main()
