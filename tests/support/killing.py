"""What the tests of the kill action share."""

import select

import psutil

from jobtop.actions.gate import Gate
from jobtop.actions.kill import KillRequest
from jobtop.config import Config
from jobtop.sources.procfs import Procfs

GATE = Gate(Config())


def plan_kill(*pids, **options):
    return GATE.plan(KillRequest(tuple(Procfs().find(pid) for pid in pids), **options))


def kill(*pids, **options):
    return GATE.apply(plan_kill(*pids, **options))


def pids_of(processes):
    return {process.pid for process in processes}


def children_of(workload):
    return [int(pid) for pid in workload.ready.split()]


def is_stopped(pid):
    return psutil.Process(pid).status() == psutil.STATUS_STOPPED


def all_gone(workload):
    """Whether every process that inherited its standard output has ended, wherever it went."""
    return bool(select.select([workload.stdout], [], [], 10)[0]) and workload.stdout.read() == ""
