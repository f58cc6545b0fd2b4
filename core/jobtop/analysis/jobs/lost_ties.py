"""Weighs the signs that an adopted process worked for its parent, whatever it is called or written in."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from jobtop.analysis.jobs.programs import program_of
from jobtop.analysis.jobs.reparenting import DAEMONISING_SECONDS, ParentDeath
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sample.waits import LostTies


class Loss(NamedTuple):
    """What shows that a process has lost what it worked for."""

    reason: str
    channel: bool = False  # it can neither get work nor hand in results
    owner: bool = False  # the process that it served is known, and gone
    confirmed: bool = False  # a second sign, apart from its descriptors, agrees
    shared: bool = False  # its siblings have each lost a like tie of their own
    caller: bool = False  # it listens only for the process that it has lost


CUT_OFF = Loss("Their connection to a process on this machine has been closed at the other end.")
NO_FIRST_RANK = Loss("They are ranks, and their launch has no rank 0.", owner=True)


def loss_of(
    process: ProcessSample, ties: LostTies | None, death: ParentDeath | None, has_siblings: bool
) -> Loss | None:
    """The sign that an adopted process was a worker, or None if it may have been left on purpose."""
    if process.background and process.forked and program_of(process).shell:
        return None  # a subshell that was put in the background inherits whatever its script had open
    ties = ties or LostTies(process.id)
    served = served_its_parent(process, death)
    # The standard streams of `cmd &` or `nohup cmd` break as soon as an ssh session ends.
    put_aside = process.background or ties.nohup
    # A shell's job leads its process group. A daemon leads its session, or is a lone fork in a fresh one.
    is_daemon = process.forked and process.group == process.session and not has_siblings
    apart = (process.group == process.pid or is_daemon) and not served
    on_streams = ties.streams >= {0, 1} and (has_siblings or not put_aside or 2 not in ties.streams)
    on_others = ties.reads and ties.writes and (process.group != process.pid or served)
    channel = on_others or (on_streams and not apart)
    # Whatever a worker starts inherits its environment, such as a job that a notebook runs under nohup.
    if ties.owner and (channel or not put_aside or (process.session == process.pid and not ties.nohup)):
        reason = f"Their environment or arguments name pid {ties.owner} as their parent, and it is gone."
        own_tie = served or on_others or ties.owner in (process.group, process.session)
        return Loss(reason, channel, owner=True, confirmed=own_tie)
    if channel and not (apart and not ties.streams):
        reason = "The pipes or sockets that tied them to their parent have no other end."
        confirmed = served or (has_siblings and not apart and (on_others or not put_aside))
        return Loss(reason, channel=True, confirmed=confirmed)
    if apart:
        return None
    private = ties.writes or (ties.reads and not process.background)
    if private or (1 in ties.streams and 2 not in ties.streams and not put_aside):
        return Loss("A pipe or socket that tied them to their parent has no other end.")
    if ties.connection and (not put_aside or (process.forked and not program_of(process).shell)):
        return CUT_OFF
    if served and not put_aside and death and process.group == death.parent.group:
        return Loss("They ran beside their parent until it ended, and have been idle since.")
    return None


def shared_losses(
    adopted: Iterable[ProcessSample], lost_ties: Mapping[ProcessId, LostTies]
) -> Iterator[tuple[ProcessSample, Loss]]:
    """The processes whose ties say little one by one, but together show the workers of one master."""
    pools: defaultdict[Hashable, list[tuple[ProcessSample, LostTies]]] = defaultdict(list)
    for process in adopted:
        if not (ties := lost_ties.get(process.id)) or program_of(process).shell:
            continue
        if process.forked and ties.input and process.stack and process.session != process.pid:
            pools[process.uid, process.stack].append((process, ties))
        elif not process.forked and ties.port and not (process.background or ties.nohup):
            launch = process.launch
            pools[process.uid, ties.port, launch.executable, launch.command[:2]].append((process, ties))
    for pool in pools.values():
        # Forks that only inherited their input all have the same one.
        if len({ties.input if process.forked else process.pid for process, ties in pool}) < 2:
            continue
        for process, ties in pool:
            if process.forked:
                reason = "Each is a fork that was given an input of its own, which has no other end."
                yield process, Loss(reason, channel=ties.writes, shared=True)
            else:
                reason = f"Each was connected to port {ties.port} of this machine, and that end has gone."
                yield process, Loss(reason, channel=True, shared=True, caller=ties.accepted)


def served_its_parent(process: ProcessSample, death: ParentDeath | None) -> bool:
    """Whether it was seen beside a program that then ended, and was no shell and not known to succeed."""
    if not death or death.parent.wait_status == 0 or death.clock - process.start_time < DAEMONISING_SECONDS:
        return False
    parent = program_of(death.parent)
    return parent.role in {"work", "worker"} and not parent.shell
