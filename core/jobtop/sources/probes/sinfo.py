"""Tells whether Slurm runs jobs on this machine. Many login nodes run slurmd too, only to get the config."""

import functools
import random
import re
import socket
from collections.abc import Callable, Collection

from jobtop.sample.process import ProcessSample
from jobtop.slurm import job_served_by
from jobtop.sources.probes.slurm_commands import SlurmCommands, script_context
from jobtop.sources.probes.squeue import TIMEOUT_SECONDS
from jobtop.units import HOUR, MINUTE

_NODE_OPTION = re.compile(r" -N ?(\w[\w.-]*)")


class Sinfo:
    def __init__(self) -> None:
        self._in_node_script = script_context() in {"prolog_slurmd", "epilog_slurmd"}
        self._commands = SlurmCommands()
        self._due = 0.0
        self._has_run_jobs = False

    def query(self, now: float, processes: Collection[ProcessSample]) -> Callable[[], bool | None] | None:
        """A blocking call that says whether this is a compute node, or None if none is due."""
        if self._has_run_jobs:
            return None
        daemons = [process for process in processes if process.name in {"slurmd", "slurmstepd"}]
        if self._in_node_script or any(map(job_served_by, daemons)):
            self._has_run_jobs = True
            return lambda: True
        slurmd = next((process for process in daemons if process.name == "slurmd" and not process.uid), None)
        if not slurmd or now < self._due or script_context():
            return None
        self._due = now + 5 * MINUTE * random.uniform(1, 2)
        named = _NODE_OPTION.search(" ".join(slurmd.launch.command))
        return functools.partial(self._ask, named[1] if named else socket.gethostname().partition(".")[0])

    def close(self) -> None:
        self._commands.close()

    def _ask(self, node: str) -> bool | None:
        """Whether the node is in a partition that takes jobs."""
        options = "--noheader", "--all", "--Node", f"--nodes={node}", "--format=%N %a"
        if (output := self._commands.output("sinfo", *options, seconds=TIMEOUT_SECONDS)) is None:
            return None
        self._due += HOUR
        return self._has_run_jobs or [node, "up"] in map(str.split, output.splitlines())
