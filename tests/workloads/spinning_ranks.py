"""Three ranks with torchrun's tags, which wait as under NCCL: spinning_ranks.py OTHERS ODD.

Rank 1 does as ODD says, and the rest as OTHERS. Each rank's pid is printed.
"""

import os
import subprocess
import sys
import threading
import time


def spins():
    while True:
        pass


def sleeps():
    threading.Event().wait()


def load_shard():
    os.read(os.pipe()[0], 1)


def logs():
    with open(os.devnull, "w") as log:
        while True:
            print("step", file=log, flush=True)
            time.sleep(0.05)


if "RANK" in os.environ:
    os.nice(19)
    print(flush=True)
    globals()[sys.argv[1 + (os.environ["RANK"] == "1")]]()
tags = {"WORLD_SIZE": "3", "LOCAL_WORLD_SIZE": "3", "TORCHELASTIC_RESTART_COUNT": "0", "MASTER_PORT": "1"}
environments = (os.environ | tags | {"RANK": number, "LOCAL_RANK": number} for number in "012")
ranks = [subprocess.Popen([sys.executable, *sys.argv], env=it, stdout=subprocess.PIPE) for it in environments]
print(*(rank.pid for rank in ranks if rank.stdout.readline()), flush=True)
ranks[0].wait()
