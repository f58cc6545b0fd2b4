"""Three ranks with torchrun's tags. Rank 1 does as MODE says, and the others wait in a stand-in collective.

waiting_ranks.py MODE LIBRARY, where LIBRARY is a folder that holds that stand-in, as `collectives.py`.
"""

import os
import queue
import subprocess
import sys
import time

mode, library = sys.argv[1:]
sys.path.insert(0, library)
import collectives  # noqa: E402


def load_shard():
    if mode == "works":
        while True:
            os.write(sink, bytes(2000))
            time.sleep(0.02)
    queue.Queue().get()


def train(step, password, settings):
    print(flush=True)
    for step in range(2 if mode == "skips" else 0):
        if (rank, step) == (1, 0):
            continue
        collectives.all_reduce()
    if os.environ["RANK"] == "1" and mode != "ahead":
        load_shard()
    collectives.all_reduce()


if "RANK" in os.environ:
    rank, sink = int(os.environ["RANK"]), os.open(os.devnull, os.O_WRONLY)
    train(4 if rank == 1 else 3, f"hunter{rank}", {"api_key": f"s3cret-value-{rank}"})
tags = {"WORLD_SIZE": "3", "LOCAL_WORLD_SIZE": "3", "TORCHELASTIC_RESTART_COUNT": "0", "MASTER_PORT": "1"}
ranks = [
    subprocess.Popen(
        [sys.executable, *sys.argv],
        env=os.environ | tags | {"RANK": number, "LOCAL_RANK": number},
        stdout=subprocess.PIPE,
    )
    for number in "012"
]
for each in ranks:
    each.stdout.readline()
print(*(each.pid for each in ranks), flush=True)
ranks[0].wait()
