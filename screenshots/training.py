"""A stand-in for a training run: a launcher, its ranks and their data workers. Rank 1 leaks garbage."""

import gc
import hashlib
import os
import subprocess
import sys
import time
from pathlib import Path

RANKS, WORKERS = 4, 4
MIB = 1 << 20
STEP_SECONDS = 0.25
BATCH, MAX_BATCHES = 3 * MIB // 2, 720  # so that it can never hurt the machine


def compute(megabytes):
    hashlib.sha256(b"x" * megabytes * MIB)
    time.sleep(STEP_SECONDS)


def rank(number):
    for _ in range(WORKERS):
        if not os.fork():
            Path("/proc/self/comm").write_text("pt_data_worker")
            while True:
                compute(1)
    gc.disable()
    weights = [b"w" * 40 * MIB]
    for _ in range(MAX_BATCHES):
        if number == 1:
            batch = [b"x" * BATCH, weights]
            batch.append(batch)
        compute(6)


if __name__ == "__main__":
    if "LOCAL_RANK" in os.environ:
        rank(int(os.environ["LOCAL_RANK"]))
    else:
        for number in range(RANKS):
            tags = {"LOCAL_RANK": str(number), "RANK": str(number)}
            subprocess.Popen(["python", *sys.argv[2:]], env=os.environ | tags)
        os.wait()
