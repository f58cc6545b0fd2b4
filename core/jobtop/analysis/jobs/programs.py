"""Tells what a process is, from the name and the command line that it chose."""

import functools
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from jobtop.analysis.jobs import scripts
from jobtop.analysis.jobs.scripts import name_of
from jobtop.sample.process import ProcessSample

Role = Literal[
    "work",
    "wrapper",  # only starts the real program
    "terminal",  # where a person starts jobs, and whose tags may be left over from long ago
    "supervisor",  # starts or adopts other people's jobs
    "agent",  # ClearML's
    "shared",  # serves jobs, and lies in their cgroups
    "mpi",
    "torchrun",
    "worker",
    "tracker",  # cleans up after workers, and ends when they do
]
# These sit beside jobs, and each of their children starts one.
SESSION_ROLES = frozenset({"terminal", "supervisor", "agent", "shared"})
LAUNCHERS = frozenset({"mpi", "torchrun"})
HELPERS = frozenset({"py-spy", "squeue", "sinfo", "scontrol"})  # the commands that jobtop asks
OBSERVERS = HELPERS | {"jobtop"}  # their work is never a job's progress
SHELLS = frozenset({"sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "csh", "tcsh", "fish", "nu", "xonsh"})
FIRST_HUMAN_UID = 1000

_NAMES: dict[Role, str] = {
    "wrapper": "sudo su runuser time timeout nohup env setsid unshare nsenter flock xargs script uv pixi "
    "poetry conda mamba micromamba srun pause sleep tail tee cat jobtop",
    "terminal": "tmux screen SCREEN zellij salloc mosh-server jupyter jupyter-lab jupyter-notebook "
    "jupyter-server jupyterhub-singleuser jupyterlab jupyter_server notebook",
    "supervisor": "systemd init tini docker-init dumb-init catatonit s6-svscan s6-supervise runsvdir runsv "
    "supervisord sshd sshd-session dropbear login cron crond atd slurmd pbs_mom sge_execd sge_shepherd "
    "sbatchd condor_master condor_startd condor_starter "
    "containerd-shim conmon jupyterhub Runner.Listener gitlab-runner jobtop-demo",
    "agent": "clearml-agent clearml_agent trains-agent",
    "shared": "slurmstepd nvidia-cuda-mps",
    "mpi": "mpirun mpiexec mpirun.openmpi mpiexec.openmpi mpirun.mpich mpiexec.hydra orterun prterun orted "
    "prted hydra_pmi_proxy",
    "torchrun": "torchrun pt_elastic torch.distributed.run torch.distributed.launch",
    "worker": "pt_data_worker",
    "tracker": "torch_shm_manag",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
_DAEMON_FOLDERS = ("/sbin/", "/usr/sbin/", "/lib/", "/usr/lib/", "/usr/libexec/")
_DAEMON = re.compile(
    r"systemd|\(sd-pam|init$|sshd|dropbear|login$|crond?$|atd$|slurm|munged|dbus|containerd|docker|conmon|crio|"
    r"kubelet|nvidia-|nv-|rsyslogd|chronyd|agetty|tuned|firewalld|networkd-|unattended-|node_exporter"
)
_PYTHON = re.compile(r"(python|pypy)[\d.]*[dmt]?$")
_WORKER = re.compile(
    r"(import sys; )?from multiprocessing\.(spawn|forkserver) import |.*\bloky\.backend\.popen_loky_posix"
)
_TRACKER = re.compile(r"from [\w.]+\.(resource|semaphore)_tracker import ")


class Program(NamedTuple):
    """The role and the traits of the program that a process runs."""

    role: Role
    title: str  # its script or module if it has one
    python: bool = False
    collects: bool = False  # its runtime has a garbage collector
    shell: bool = False
    prompt: bool = False  # an interpreter that waits for a person
    daemon: bool = False  # part of the operating system, if a system user runs it
    path: str = ""  # of that script, as it was given
    own_script: bool = False  # its interpreter was given a user's script, and no tool


def program_of(process: ProcessSample) -> Program:
    launch = process.launch
    program = _program(process.name, launch.command, launch.executable, process.forked, process.terminal != 0)
    session = launch.tags and launch.tags.get("JPY_SESSION_NAME")
    if session and (notebook := scripts.notebook_of(program.title, launch.command, session)):
        return program._replace(title=notebook, path="")
    return program


def program_named(name: str, command: tuple[str, ...]) -> Program:
    """The program of a process of a snapshot. A shell that was given no script counts as interactive."""
    return _program(name, command, None, False, True)


def script_of(program: Program) -> str | None:
    """The program's title, unless that says only that it is Python or a worker."""
    return None if _PYTHON.match(program.title) or _ROLES.get(program.title) == "worker" else program.title


def is_system(process: ProcessSample, program: Program) -> bool:
    return program.daemon and process.uid < FIRST_HUMAN_UID


@functools.lru_cache(maxsize=512)
def _program(
    name: str, command: tuple[str, ...], executable: str | None, forked: bool, terminal: bool
) -> Program:
    path, *arguments = command or (name,)
    first = name_of(path).removeprefix("-")
    if first in SHELLS:
        return _shell(first, arguments, may_prompt=bool(command) and not forked, terminal=terminal)
    role = _ROLES.get(name.partition(":")[0])
    if _PYTHON.match(first) or (executable and _PYTHON.match(name_of(executable))):
        return _python(role, name, first, arguments, forked)
    if language := scripts.INTERPRETER.match(first):
        script = scripts.interpreted_script(language[1], arguments) or ""
        return Program(
            "work",
            name_of(script) or first,
            collects=True,
            prompt=terminal and not script,
            path=script,
            own_script=scripts.is_own_script(script),
        )
    daemon = bool(_DAEMON.match(name)) or (executable or path).startswith(_DAEMON_FOLDERS)
    role = role or _ROLES.get(first, "work")
    title = first if first.startswith(name) and " " not in first else name.partition(":")[0] or name
    return Program(role, title, daemon=daemon)


def _shell(name: str, arguments: Sequence[str], may_prompt: bool, terminal: bool) -> Program:
    flags, operand = scripts.shell_operand(arguments)
    if "c" in flags:
        return Program("wrapper", name, shell=True)
    if operand:
        return Program(
            "work", name_of(operand), shell=True, path=operand, own_script=scripts.is_own_script(operand)
        )
    return Program("terminal" if may_prompt and (terminal or "i" in flags) else "wrapper", name, shell=True)


def _python(role: Role | None, name: str, first: str, arguments: Sequence[str], forked: bool) -> Program:
    flags, operand, rest = scripts.python_operand(arguments)
    path = operand if operand and "c" not in flags else ""
    title = name_of(path) if path else first if _PYTHON.match(first) else name
    if operand and flags.endswith(("c", "m")) and not forked:  # a fork only copies its parent's command
        role = "worker" if _WORKER.match(operand) else "tracker" if _TRACKER.match(operand) else role
    title = "jobtop" if title == "jobtop_tui" or name == "jobtop-nvml" else title
    role = role or _ROLES.get(title, "work")
    prompt = not operand or "i" in flags or title.startswith(("ipykernel", "ipython"))
    own_script = scripts.is_own_script(path)
    if role == "worker" and operand and _WORKER.match(operand):  # only a new fork server names the script
        title = next((name_of(word) for word in arguments if word.endswith(".py")), first)
    elif path and role in {"work", "worker", "torchrun"}:
        path = scripts.script_run_by(path, rest, runs=role == "torchrun")
        title = name_of(path)
    daemon = bool(_DAEMON.match(name))
    return Program(
        role,
        title,
        python=True,
        collects=True,
        prompt=prompt,
        daemon=daemon,
        path=path,
        own_script=own_script,
    )
