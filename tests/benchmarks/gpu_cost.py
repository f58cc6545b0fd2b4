#!/usr/bin/env python3
"""What eight stand-in GPUs cost, next to btop: peers.py with and without them. Takes its options.

Each GPU has a compute process, and Xorg's stand-in is on all of them. The stand-in's own work (it
parses its state at every call) is counted; a real driver's is not known.
"""

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
JOBTOP = str(Path(sys.executable).with_name("jobtop"))
FIRST_PID = 30  # of the load, in the namespace that peers.py makes

with tempfile.NamedTemporaryFile("w") as state:
    for gpu in range(8):
        print(f"gpu {gpu} total=80G used=30G util=50 name=NVIDIA H100", file=state)
        print(f"proc {gpu} pid={FIRST_PID + gpu} bytes=29G util=40", file=state)
        print(f"proc {gpu} pid={FIRST_PID + 8} type=graphics bytes=4M", file=state, flush=True)
    on_gpus = shlex.join([str(HERE.parent / "rigs/with-fake-nvml"), state.name, JOBTOP])
    commands = "--command", f"no-gpu={shlex.quote(JOBTOP)}", "--command", f"eight-gpus={on_gpus}"
    sys.exit(
        subprocess.call([sys.executable, HERE / "peers.py", "--peers", "btop", *commands, *sys.argv[1:]])
    )
