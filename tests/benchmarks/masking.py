"""What masking costs beside the rest of reading a launch, and how its time grows on hostile text.

python -m tests.benchmarks.masking
"""

import functools
import os
import shlex
import time
import timeit

from jobtop.masking import mask
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process.launch import read_launch

ORDINARY = (
    "/usr/lib/systemd/systemd-journald",
    "/opt/conda/bin/python -u train.py --config configs/llama3_8b.yaml --lr 3e-4 --output /scratch/ml/runs/a",
    "python train.py --model meta-llama/Meta-Llama-3-8B --tokenizer gpt2 --max-tokens 512 --lr 3e-4",
)
HOSTILE = ("a", "aB3.", "key=", "key=[", 'token=\\"', "://a:", "a:b@", "$(a ", 'sh -c "', "-k\0", "?a=")


def seconds(work, number):
    return min(timeit.repeat(work, number=number, repeat=3, timer=time.process_time)) / number


def main():
    procfs = Procfs()
    launch = seconds(functools.partial(read_launch, procfs, procfs.stat(os.getpid())), 500)
    for line in ORDINARY:
        cost = seconds(functools.partial(mask, shlex.split(line)), 500)
        print(f"{1e6 * cost:4.0f} µs, {cost / launch:.2f} of the rest of a launch: {line}")
    for unit in HOSTILE:
        short, long = (
            seconds(functools.partial(mask, f"token {unit * (size // len(unit))}".split("\0")), 1)
            for size in (8192, 4 * 8192)
        )
        print(
            f"{1e3 * short:4.0f} ms for 8K, and {long / short:.1f} times that for 4 times as much: {unit!r}"
        )


if __name__ == "__main__":
    main()
