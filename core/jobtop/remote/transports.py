"""Transports: the commands, such as ssh, that start jobtop on a remote host.

Options are sent in the protocol, so it does not matter whether a transport runs a remote shell.
"""

import shlex
import shutil
from collections.abc import Callable, Mapping
from typing import NamedTuple

from jobtop.errors import BadInputError
from jobtop.remote.slurm_job import RunningJob, slurm_environment
from jobtop.units import HOUR, MINUTE

SERVE = ("watch", "--serve")
_SSH = (
    *("ssh", "-T", "-x", "-a"),
    *("-o", "BatchMode=yes"),  # a prompt from one of many hosts has nowhere to go
    *("-o", "ConnectTimeout=15"),
    *("-o", "ClearAllForwardings=yes"),  # a config's forwardings would open ports
    *("-o", "ControlMaster=no"),  # a master would outlive jobtop, or take other sessions down with it
    *("-o", "RemoteCommand=none"),
)
_SRUN = (
    *("srun", "--overlap", "--nodes=1", "--ntasks=1", "--job-name=jobtop", "--quiet"),
    *("--mem=0", "--cpu-bind=none", "--mpi=none"),  # it takes none of the job's memory from other steps
)


class Transport(NamedTuple):
    command: Callable[[str], list[str]]  # given a host's name
    environment: Mapping[str, str] | None = None
    options: tuple[str, ...] = ()  # the jobtop options that chose it
    max_wait: float = MINUTE  # between tries


def ssh(remote_command: str) -> Transport:
    _require("ssh", "install it, or give another transport with --via")
    return Transport(lambda host: [*_SSH, "--", host, _script(remote_command)])


def via(template: str, remote_command: str) -> Transport:
    words, remote = _words(template, "--via"), [*_words(remote_command, "--remote-command"), *SERVE]
    _require(words[0], "it is the first word of --via")
    if not any("{host}" in word for word in words[1:]):
        raise BadInputError("--via must say where the name goes, as in 'kubectl exec -i {host} --'")
    return Transport(lambda host: [words[0], *(word.replace("{host}", host) for word in words[1:]), *remote])


def srun(job: RunningJob, remote_command: str) -> Transport:
    _require("srun", "--slurm-job works where Slurm's commands do")
    # A shell that stayed would count as one of the job's processes.
    script = "exec " * (len(remote_command.split()) == 1) + _script(remote_command)
    return Transport(
        lambda host: [*_SRUN, *job.nodes[host], f"--nodelist={host}", "/bin/sh", "-c", script],
        slurm_environment(),
        max_wait=2 * HOUR,  # each try uses up one of the steps that Slurm allows the job
    )


def _script(remote_command: str) -> str:
    """The remote shell's command. The user's words go to it as typed, so `~` and `&&` work."""
    _words(remote_command, "--remote-command")
    return " ".join([remote_command.strip(), *SERVE])


def _words(text: str, option: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise BadInputError(f"{option}: {error}") from None
    if not words or words[0].startswith("-"):
        raise BadInputError(f"{option} must start with a command")
    return words


def _require(program: str, advice: str) -> None:
    if not shutil.which(program):
        raise BadInputError(f"{program} is not a command here; {advice}")
