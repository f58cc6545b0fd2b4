"""Incidents, and healthy programs that look like them: `scenes.py NAME [ARGUMENT]...`.

Each prints one line when it is in place. An incident happens when its input closes.
"""

import concurrent.futures
import ctypes
import hashlib
import mmap
import multiprocessing
import os
import selectors
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

AGAIN = sys.executable, os.path.realpath(__file__)
LIBC = ctypes.CDLL(None)
PR_SET_CHILD_SUBREAPER = 36
MIB = 1 << 20


def rest():
    time.sleep(1e6)


def ready():
    os.write(1, b"ready\n")


def await_cue():
    ready()
    os.read(0, 1)


def finish(how):
    if how == "abort":
        await_cue()
        os.kill(os.getpid(), signal.SIGKILL)
    ready()
    rest()


def fork(work=rest, name=None):
    if not (pid := os.fork()):
        if name:
            Path("/proc/self/comm").write_text(name)
        work()
        os._exit(0)
    return pid


def daemonise():
    if os.fork():
        os._exit(0)
    os.setsid()
    if os.fork():
        os._exit(0)


def work_until(seconds):
    while time.process_time() < seconds:
        hashlib.sha256(bytes(MIB)).digest()


def burn(seconds=1.2):
    """On several threads, so that it gets a fair share of a loaded machine."""
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        for _ in range(4):
            threads.submit(work_until, seconds)


def _announce_and_rest(pipe):
    pipe.send(None)
    rest()


def pool(method, how):
    context = multiprocessing.get_context(method)
    ours, theirs = context.Pipe()
    for _ in range(2):
        context.Process(target=_announce_and_rest, args=(theirs,)).start()
        ours.recv()
    if how == "detach":
        os.setsid()
    finish(how)


def executor(how):
    workers = concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("fork"))
    workers.submit(int).result()
    finish(how)


def forks(count, name, how):
    for _ in range(int(count)):
        fork(name=name)
    finish(how)


def stopped_workers():
    for _ in range(2):
        os.kill(fork(), signal.SIGSTOP)
    finish("abort")


def helper(how, *session):
    """A ClearML task's main process, with a child that it never stops."""
    subprocess.Popen(["sleep", "1000000"], start_new_session=bool(session))
    finish(how)


def announced_helper(how):
    os.environ["CLEARML_PROC_MASTER_ID"] = f"{os.getpid()}:{os.environ['CLEARML_TASK_ID']}"
    helper(how, "setsid")


def agent(task, *scenario):
    tags = {"CLEARML_TASK_ID": task, "CLEARML_WORKER_ID": "node:0"}
    subprocess.run([*AGAIN, *scenario], env=os.environ | tags, check=False)
    rest()


def subreaper(*scenario, new_session=True):
    LIBC.prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    subprocess.Popen([*AGAIN, *scenario], start_new_session=new_session)
    while True:
        try:
            os.wait()
        except ChildProcessError:
            rest()


def close_subreaper(*scenario):
    subreaper(*scenario, new_session=False)


def container(method, *command):
    """As pid 1: run a pool of its own, and the command once a job in its own process group was aborted."""
    context = multiprocessing.get_context(method)
    (own := context.Process(target=rest, daemon=True)).start()
    subprocess.run([*AGAIN, "pool", method, "abort"], input=b"", stdout=subprocess.DEVNULL, check=False)
    subprocess.run(command, check=False)
    own.kill()


def daemon(*scenario):
    daemonise()
    globals()[scenario[0]](*scenario[1:])


def starts_a_daemon():
    subprocess.run(["setsid", "-f", *AGAIN, "finish", "live"], check=True)
    rest()


def two_daemons():
    for _ in range(2):
        os.waitpid(fork(lambda: daemonise() or rest()), 0)
    ready()


def daemon_with_tracker():
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()
    daemon("finish", "live")


def background():
    if not os.fork():
        finish("live")


def detached_tasks():
    for _ in range(2):
        os.waitpid(fork(fork), 0)
    finish("live")


def never_reaps(count, end):
    for _ in range(int(count)):
        fork(lambda: os.kill(os.getpid(), signal.SIGKILL) if end == "crash" else None)
    finish("live")


def stopped_parent():
    fork(await_cue)
    os.kill(os.getpid(), signal.SIGSTOP)


def reaps(seconds=0.02):
    ready()
    while True:
        child = fork(int)
        time.sleep(float(seconds))
        os.waitpid(child, 0)


def main_thread_ends():
    threading.Thread(target=rest).start()
    ready()
    LIBC.pthread_exit(None)


def disk_wait(folder):
    """vfork holds the parent in state D, and this child never reaches exec."""
    os.mkfifo(fifo := f"{folder}/fifo")
    ready()
    os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 3, fifo, os.O_RDONLY, 0)])


def shm(name, count, mebibytes, hold):
    kept = []
    for number in range(int(count)):
        descriptor = os.open(f"/dev/shm/{name}{number}", os.O_CREAT | os.O_RDWR)
        size = int(mebibytes) * MIB
        os.ftruncate(descriptor, size) if hold == "sparse" else os.posix_fallocate(descriptor, 0, size)
        if hold == "map":  # Python's own mmap would keep a descriptor
            kept.append(
                LIBC.mmap(None, ctypes.c_size_t(size), mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
            )
        if hold != "open":
            os.close(descriptor)
    finish("abort" if hold == "leak" else "live")


def shm_reader(name):
    """It opens one file at a time, and names none of them."""
    paths = [Path(f"/dev/shm/{name}-{number}.bin") for number in range(2)]
    for path in paths:
        path.write_bytes(bytes(33 * MIB))
    ready()
    while True:
        paths[0].open("rb").close()
        time.sleep(0.2)


def lock_twice():
    lock = threading.Lock()
    with lock:
        lock.acquire()


def deadlock(*listens):
    with socket.create_server(("127.0.0.1", 0)) if listens else socket.socket():
        burn()
        ready()
        lock_twice()


def serves(how):
    burn()
    server = socket.create_server(("127.0.0.1", 0))
    ready()
    if how == "accept":
        server.accept()
    with selectors.DefaultSelector() as selector:
        selector.register(server, selectors.EVENT_READ)
        threading.Thread(target=selector.select).start()
        threading.Event().wait()


def joins_in_turn(end):
    slow = fork()
    fork(lambda: os.kill(os.getpid(), signal.SIGKILL) if end == "crash" else None)
    ready()
    os.waitpid(slow, 0)


def never_exits():
    burn()
    threading.Thread(target=rest).start()
    ready()


def heartbeat():
    while True:
        time.sleep(1)


def never_exits_but_ticks():
    for _ in range(4):
        threading.Thread(target=lambda: work_until(1.2) or rest(), daemon=True).start()
    work_until(1.2)
    threading.Thread(target=heartbeat).start()
    ready()


def main_returns_early():
    def steps():
        while True:
            work_until(time.process_time() + 0.05)
            time.sleep(0.2)

    burn()
    threading.Thread(target=steps).start()
    ready()


def rests_after_work():
    burn()
    finish("live")


def runs_after_work(*command):
    burn()
    subprocess.run(command, check=False)


def suspended():
    burn()
    ready()
    os.kill(os.getpid(), signal.SIGSTOP)


def slow_steps():
    burn()
    ready()
    while True:
        burn(time.process_time() + 0.05)
        time.sleep(0.2)


def uneven_share():
    """No MPI, and a second thread as NumPy has."""
    if os.environ["OMPI_COMM_WORLD_RANK"] == "0":
        threading.Thread(target=rest).start()
        ready()
        os.nice(19)
        while True:
            pass


def until_cue(file):
    ready()
    while not os.path.exists(file):
        time.sleep(0.1)


def on_gpu(*scenario):
    os.open("/dev/nvidia0", os.O_RDONLY)
    globals()[scenario[0]](*scenario[1:])


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
