#!/usr/bin/env python3
"""What eight stand-in GPUs cost, next to btop and nvitop: peers.py with and without them. Takes its options.

Each GPU has a compute process, and Xorg's stand-in is on all of them. Their figures move every second, as a
real GPU's do. The stand-in's own work (it parses its state at every call) is counted; a real driver's is not
known. nvitop is measured if it is on the PATH, at the same one reading a second.
"""

import itertools
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
JOBTOP = str(Path(sys.executable).with_name("jobtop"))
FIRST_PID = 30  # of the load, in the namespace that peers.py makes


def write_state(state: Path, second: int) -> None:
    lines = []
    for gpu in range(8):
        busy = 90 + (second + gpu) % 10
        lines.append(f"gpu {gpu} total=80G used=30G util={busy} power={6 * busy} name=NVIDIA H100")
        lines.append(f"proc {gpu} pid={FIRST_PID + gpu} bytes=29G util={busy}")
        lines.append(f"proc {gpu} pid={FIRST_PID + 8} type=graphics bytes=4M")
    state.with_suffix(".new").write_text("\n".join(lines) + "\n")
    state.with_suffix(".new").replace(state)


with tempfile.TemporaryDirectory() as folder:
    write_state(state := Path(folder, "gpus"), 0)
    on_gpus = shlex.join([str(HERE.parent / "rigs/with-fake-nvml"), str(state)])
    commands = [f"no-gpu={shlex.quote(JOBTOP)}", f"eight-gpus={on_gpus} {shlex.quote(JOBTOP)}"]
    commands += [f"nvitop={on_gpus} nvitop --monitor --interval 1"] * bool(shutil.which("nvitop"))
    options = [word for command in commands for word in ("--command", command)]
    peers = subprocess.Popen([sys.executable, HERE / "peers.py", "--peers", "btop", *options, *sys.argv[1:]])
    for second in itertools.count(1):
        try:
            sys.exit(peers.wait(1))
        except subprocess.TimeoutExpired:
            write_state(state, second)
