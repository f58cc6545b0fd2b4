"""`jobtop run`: starts a job with GC hooks, supervises it, cleans up after it and explains its end."""

import os
import shutil
import sys
import time
from collections.abc import Sequence

from jobtop.config import Config
from jobtop.run import environment, julia, leftovers, summary
from jobtop.run.memory_limit import MemoryLimit
from jobtop.run.messages import optional, say
from jobtop.run.supervisor import Supervisor
from jobtop.run.watch import Watch, WatchOptions
from jobtop.sources.linux.environment import own_environment
from jobtop.sources.probes.cuda.exits import PythonExits

NOT_EXECUTABLE, NOT_FOUND = 126, 127  # as a shell has them


def run(command: Sequence[str], config: Config, options: WatchOptions, *, clean_up: bool) -> int:
    """Run a job and return the status to exit with. It takes over this process's signals and streams."""
    variables = own_environment() | {"JOBTOP_RUN": str(os.getpid())}
    if variables.get("_") == sys.argv[0]:  # where a shell names the program that it starts
        variables["_"] = shutil.which(command[0]) or command[0]
    with optional("the GC hooks could not be set up"):
        environment.add_hooks(variables)
    if config.read_only:
        variables["JOBTOP_CUDA_HOOK"] = "0"
    exits = PythonExits()
    memory_limit = before_exec = None
    arguments = command
    with optional("the memory limit could not be read"):
        memory_limit = MemoryLimit(options.limit)
        arguments = environment.limited(command, variables, memory_limit)
        before_exec = memory_limit.rank_below_job()
    started = time.monotonic()
    try:
        supervisor = Supervisor(julia.hooked(arguments, variables), variables, before_exec)
    except FileNotFoundError:
        say(f"{command[0]}: command not found")
        return NOT_FOUND
    except OSError as error:
        say(f"{command[0]}: {error.strerror}")
        return NOT_EXECUTABLE

    watch = Watch(supervisor, config, options, memory_limit, exits)
    with optional("the job runs unwatched"):
        watch.start()
    status = supervisor.wait(watch.heard)
    seconds = time.monotonic() - started

    with optional("the job's end could not be examined"):
        watch.finish(status)
    largest = supervisor.reap().largest
    left = None
    with optional("leftovers could not be cleaned up"):
        left = leftovers.handle(supervisor, config, clean_up=clean_up, succeeded=status == 0)
    with optional("there is no summary"):
        say(
            *summary.lines(
                command, status, seconds, watch, memory_limit.limit if memory_limit else None, largest, left
            )
        )
    watch.finish_notifying()
    return supervisor.exit_status(status)
