"""Starts programs that hold garbage, and asks them to collect it."""

import json
import os
import platform
import sys
from pathlib import Path

from jobtop import hooks
from tests.support.needs import needs, needs_installed
from tests.support.processes import WORKLOADS, run_jobtop

HOOKED = {"PYTHONPATH": str(hooks.FOLDER / "python")}


def python(version):
    return needs_installed("pythons", f"{version}/bin/python")


def needs_late_hooks():
    needs(platform.machine() == "x86_64", "x86-64")
    yama = Path("/proc/sys/kernel/yama/ptrace_scope")
    needs(not yama.exists() or int(yama.read_text()) < (1 if os.geteuid() else 3), "ptrace rights")


def julia():
    return needs_installed("julia", "bin/julia")


def start(spawn, *command, **options):
    """Start a program. Its `.job` is the pid that it prints when it is ready."""
    process = spawn.command(*command, **options)
    process.ready = process.stdout.readline().split()
    process.job = int(process.ready[0])
    return process


def start_garbage(spawn, *arguments, interpreter=sys.executable, **options):
    return start(spawn, interpreter, WORKLOADS / "garbage.py", *arguments, **options)


def gc(pid, *flags, **options):
    """What `jobtop gc --json` prints, with its exit status."""
    result = run_jobtop("gc", pid, "--json", *flags, **options)
    answer = json.loads(result.stdout)
    assert answer.keys() == {"outcome", "freed", "reason"}
    return answer | {"status": result.returncode}


def is_well(process):
    print("well", file=process.stdin, flush=True)
    return process.stdout.readline() == "well\n"
