"""Counts a script's memory at the moments that it chooses, and makes up the readings of its process."""

import os
import subprocess
import sys
import textwrap
import time

import msgspec

from jobtop.actions.heap import watching
from jobtop.actions.heap.describing import describe
from jobtop.actions.heap.lines import Source
from jobtop.actions.heap.readings import Count, Gap, Readings, Size, Step, Totals
from jobtop.actions.heap.verdict import Verdict
from jobtop.sample.process import ProcessId
from jobtop.units import MIB
from tests.support.processes import WORKLOADS

FILES = [watching.MODULE, *(watching.FOLDER / f"{name}.py" for name in watching.PARTS)]


def take_counts(tmp_path, script, python=sys.executable):
    """The counts that a script takes, one second apart."""
    path = tmp_path / "job.py"
    path.write_text(textwrap.dedent(script).lstrip("\n"))
    done = subprocess.run([python, WORKLOADS / "counted.py", path, *FILES], capture_output=True, check=False)
    assert not (done.returncode or done.stderr), done.stderr.decode()
    counts = []
    for at, line in enumerate(done.stdout.splitlines()):
        steps, _ = msgspec.json.decode(line, type=tuple[list[Step], Totals])
        variables = [variable for step in steps for variable in step.variables]
        counts.append(Count(at, variables, steps[-1].garbage, steps[-1].complete, steps[-1].files))
    return counts


def gaps(
    resident=(100,) * 4,
    *,
    in_use=None,
    free=None,
    reserved=None,
    peak=None,
    objects=None,
    gpu=None,
    imports=0,
):
    """Readings between counts, from sizes in MiB. By default, all of the process is in use by malloc."""
    made = []
    for at, size in enumerate(resident):

        def figure(series, default, at=at):
            return (series[at] if series else default) * MIB

        malloc = figure(in_use, size - 10), figure(free, 1)
        totals = Totals(malloc, figure(objects, 1) / 64, gpu and gpu[at] * MIB, 0, True, 0, at * imports)
        made.append(Gap(at + 0.5, [Size(size * MIB, figure(reserved, size), figure(peak, size))], [totals]))
    return made


def judge(counts, **process):
    source = Source(ProcessId(os.getpid(), time.time()), counts[-1].files)
    return describe(Verdict(Readings(counts, gaps(**process))), 1, source)


def rising(rate):
    """The sizes of a process that grows by this many MiB a second."""
    return [100 + rate * at for at in range(4)]
