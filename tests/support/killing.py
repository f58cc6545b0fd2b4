"""What the tests of the kill action share."""

import select
from pathlib import Path

import psutil

from jobtop.actions.gate import Gate
from jobtop.actions.kill import KillRequest
from jobtop.config import Config
from jobtop.sources.linux.procfs import Procfs
from tests.support.needs import needs, needs_root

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


def needs_other_users():
    """Skip unless this is the real root. That of a user namespace has no other uid to give."""
    needs_root()
    needs(Path("/proc/self/uid_map").read_text().split()[2] != "1", "root")
