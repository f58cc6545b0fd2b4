"""Record the RSS of small real programs, for `score --traces`. Each stays under 500 MB.

python -m tests.benchmarks.forecast.record DIR
"""

import argparse
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import psutil

SECONDS = 300
INTERVAL = 0.5


def python(step: str) -> list[str]:
    loop = f"import gc, random, time\nkept, table = [], {{}}\nwhile True:\n {step}\n time.sleep(0.05)"
    return [sys.executable, "-c", loop]


def node(step: str) -> list[str]:
    item = "{a: Math.random() + '', b: [i, i]}"
    loop = f"for (let i = 0; i < 1500; i++) {{ const item = {item}; {step} }}"
    return ["node", "-e", f"const kept = []; let n = 0; setInterval(() => {{ {loop} }}, 50)"]


PROGRAMS = {
    "python_log": (
        "leaks",
        python("kept += [{'a': str(random.random())} for _ in range(random.randint(20, 300))]"),
    ),
    "python_memo": ("leaks", python("table.update((random.random(), bytes(50)) for _ in range(300))")),
    "python_cache": (
        "levels",
        python("table.update((random.randrange(20000), b'x' * (2000 + i)) for i in range(100))"),
    ),
    "python_cycles": (
        "levels",
        python(
            "gc.disable(); cycle = [b'x' * random.randint(200000, 300000)]; cycle.append(cycle); "
            "kept.append(0); len(kept) % 200 or gc.collect()"
        ),
    ),
    "node_leak": ("leaks", node("if (i % 10 == 0) kept.push(item)")),
    "node_ring": ("levels", node("kept[n++ % 50000] = item")),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    programs = {name: program for name, program in PROGRAMS.items() if shutil.which(program[1][0])}
    rows = {name: ["seconds,bytes\n"] for name in programs}
    with ExitStack() as stack:
        running = {}
        for name, (_, command) in programs.items():
            running[name] = stack.enter_context(psutil.Popen(command, stdin=subprocess.DEVNULL))
            stack.callback(running[name].kill)
        began = time.monotonic()
        while (now := time.monotonic() - began) < SECONDS:
            for name, process in running.items():
                rows[name].append(f"{now:.2f},{process.memory_info().rss}\n")
            time.sleep(INTERVAL)
    for name, lines in rows.items():
        (folder / f"{name}.csv").write_text("".join(lines))
    labels = [f"{name}\t{fate}\t0\t{SECONDS}\n" for name, (fate, _) in programs.items()]
    (folder / "labels.tsv").write_text("".join(["name\tfate\tfrom\tuntil\n", *labels]))


if __name__ == "__main__":
    main()
