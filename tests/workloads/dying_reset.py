"""For each line `reset|undo N FILE`, a child does that and gets SIGKILL just before its Nth step.

It answers with the child's exit code.
"""

import itertools
import os
import signal
import sys

from jobtop import config
from jobtop.actions.gate import Gate
from jobtop.actions.reset import ResetRequest

STEPS = {"os.chown", "os.utime", "os.link", "os.rename", "os.remove"}


def die_before(step):
    steps = itertools.count(1)

    def count(event, _):
        if event in STEPS and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(count)


gate = Gate(config.load())
print("ready", flush=True)
for line in sys.stdin:
    action, step, path = line.rstrip("\n").split(" ", 2)
    plan = gate.plan(ResetRequest(path, undo=action == "undo"))
    if not os.fork():
        die_before(int(step))
        gate.apply(plan)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
