"""Pid 1 of the namespaces that make.py creates: it sets up a busy node and runs jobtop on it."""

import math
import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil

import jobtop
import jobtop_tui
from jobtop import hooks
from jobtop_tui import demo

USERS = {"root": 0, "ml": 1000, "tune": 1001, "infer": 1002}
PROJECT = Path("/srv/llm")
CGROUPS = Path("/sys/fs/cgroup/memory")
GPU_STATE = Path(os.environ["FAKE_NVML_STATE"])
JOB_LIMIT = 1536 << 20


def hide_this_machine():
    """Replace the machine's name, users, paths and cgroups, and start again from the new paths."""
    run = lambda *command: subprocess.run(command, check=True)  # noqa: E731
    run("hostname", "gpu-07")
    run("umount", CGROUPS)
    run("mount", "-t", "cgroup", "-o", "memory", "cgroup", CGROUPS)
    run("mount", "-t", "tmpfs", "tmpfs", "/srv")
    run("mount", "-t", "tmpfs", "tmpfs", "/dev/shm")
    run("mount", "--mkdir", "--bind", "-o", "ro", sys.base_prefix, "/srv/python")
    run("mount", "--mkdir", "--bind", "-o", "ro", hooks.FILES["python"].parent, "/srv/hook")
    Path("/srv/passwd").write_text("".join(f"{n}:x:{uid}:{uid}::/srv:/bin/sh\n" for n, uid in USERS.items()))
    run("mount", "--bind", "/srv/passwd", "/etc/passwd")
    run(f"/srv/python/bin/python3.{sys.version_info.minor}", "-m", "venv", "--without-pip", PROJECT / ".venv")
    folders = {"core": jobtop.__path__[0], "tui": jobtop_tui.__path__[0], "site": psutil.__path__[0]}
    for name, package in folders.items():
        run("mount", "--mkdir", "--bind", "-o", "ro", Path(package).parent, f"/srv/jobtop/{name}")
    Path("/srv/jobtop/jobtop").write_text("from jobtop_tui.cli import main\nmain()\n")
    os.environ["PYTHONPATH"] = ":".join(f"/srv/jobtop/{name}" for name in folders)
    for name in ("finetune.py", "serve.py", "transcode.py"):
        shutil.copy(Path(demo.__file__).with_name(name), PROJECT)
    for name in ("train.py", "torchrun"):
        shutil.copy(Path(__file__).with_name("training.py"), PROJECT / name)
    python = PROJECT / ".venv/bin/python"
    os.execv(python, [python, shutil.copy(__file__, "/srv/init")])


def start(user, *arguments, cgroup=None):
    def enter():
        if cgroup:
            (cgroup / "cgroup.procs").write_text("0")
        os.setuid(USERS[user])

    environment = {"PATH": f"{PROJECT}/.venv/bin:/usr/bin", "LD_LIBRARY_PATH": "/srv/python/lib"}
    return subprocess.Popen(
        ["python", *arguments],
        cwd=PROJECT,
        env=environment | {"PYTHONPATH": "/srv/hook"},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=enter,  # noqa: PLW1509
    )


def drive_gpus(holders):
    """Keep the GPUs' state current. A holder is a pid, its GiB and whether it works; the second leaks."""
    for second in range(10**6):
        lines = []
        for index in range(8):
            held = index < len(holders)
            busy = held and holders[index][2]
            used = round(1024 * (holders[index][1] + (index == 1) * second / 4.5)) if held else 0
            use = round(93 + 6 * math.sin(second + index)) if busy else 0
            heat = f"temp={58 + 2 * index if busy else 31} power={6 * use + 68} limit=700"
            heat += (
                f" clock={1980 if busy else 345} maxclock=1980 throttle={4 if use > 97 else int(not busy)}"
            )
            heat += f" tx={9 * use}M rx={60 * use}M nvtx={(index < 4) * 96}G nvrx={(index < 4) * 95}G"
            lines.append(f"gpu {index} total=80G used={used}M util={use} {heat} name=fake")
            lines += [f"proc {index} pid={holders[index][0]} bytes={used}M util={use}"] if held else []
        GPU_STATE.with_suffix(".new").write_text("\n".join(lines) + "\n")
        GPU_STATE.with_suffix(".new").replace(GPU_STATE)
        time.sleep(1)


def main():
    Path("/proc/self/comm").write_text("init")
    cgroup = CGROUPS / "train"
    cgroup.mkdir()
    (cgroup / "memory.limit_in_bytes").write_text(str(JOB_LIMIT))
    launcher = start(
        "ml", "torchrun", "--nproc-per-node=4", "train.py", "--config=runs/7b.yaml", cgroup=cgroup
    )
    servers = [start("infer", "serve.py", f"--port={port}") for port in (8000, 8001)]
    others = [start("tune", "finetune.py", "--lr=3e-4"), start("infer", "transcode.py", "clips/")]
    others[0].wait()
    time.sleep(3)
    orphan = next(child for child in psutil.Process().children() if child.name() == "pt_data_worker")
    holders = [
        (rank.pid, (52, 34, 53, 51)[n], True)
        for n, rank in enumerate(psutil.Process(launcher.pid).children())
    ]
    holders += [(server.pid, 31, True) for server in servers] + [(orphan.pid, 11, False)]
    threading.Thread(target=drive_gpus, args=(holders,), daemon=True).start()
    command = [sys.executable, "/srv/jobtop/jobtop"]
    subprocess.run(command, check=True)
    subprocess.run([*command, "--ascii"], env=os.environ | {"NO_COLOR": "1"}, check=True)


if __name__ == "__main__":
    main() if __file__ == "/srv/init" else hide_this_machine()
