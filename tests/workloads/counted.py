"""Runs the census's own code in this process, so that a test can count at exact moments.

The first argument is a script, which calls `count()`. The rest are the census's files. Each count is printed.
"""

import json
import sys

census = {"__name__": "jobtop_request"}
main, *parts = (open(path).read() for path in sys.argv[2:])  # noqa: SIM115
exec(compile(main, "<jobtop census>", "exec"), census)
census["load"](parts)
DRIVER = """
def count():
    steps = [step(True, None)]
    while not steps[-1].get("finished"):
        steps.append(step(False, None))
    print(dumps([steps, totals(True)]))
"""
census.update(dumps=json.dumps, MAX_STEP_SECONDS=60)  # so a busy machine cuts no walk short
census["load"]([DRIVER])
script = sys.modules["__main__"] = type(sys)("__main__")
vars(script).update(count=census["count"], __file__=sys.argv[1])
del census, main, parts
with open(sys.argv[1]) as source:
    exec(compile(source.read(), sys.argv[1], "exec"), vars(script))
