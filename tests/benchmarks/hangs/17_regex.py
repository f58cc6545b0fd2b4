"""One task of a process pool backtracks for ever in a regular expression."""

import os
import re
from concurrent.futures import ProcessPoolExecutor


def clean(text):
    return re.match(r"(a+)+$", text) is None  # culprit


if __name__ == "__main__":
    os.nice(19)
    with ProcessPoolExecutor(4) as pool:
        print(list(pool.map(clean, ["aaa"] * 10 + ["a" * 60 + "b"])))
