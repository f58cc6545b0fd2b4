"""Starts a child and never waits for it, which leaves a zombie."""

import os
from pathlib import Path

if __name__ == "__main__":
    if os.fork():
        os.read(0, 1)
    else:
        Path("/proc/self/comm").write_text("encoder")
