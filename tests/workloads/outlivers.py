"""Programs whose children outlive them: `outlivers.py HOW WHAT`, run in an empty folder.

HOW is `os` for a bare fork, or multiprocessing's start method. The parent leaves once they have settled.
"""

import concurrent.futures
import contextlib
import multiprocessing
import os
import select
import signal
import socket
import sys
import threading
import time


def computes():
    os.nice(19)
    while True:
        pass


def writes_now_and_then():
    while True:
        with open(f"log{os.getpid()}", "a") as log:
            log.write("step\n")
        time.sleep(600)


def ticks():
    with open(os.devnull, "wb", buffering=0) as output:
        while not threading.Event().wait(0.1):
            output.write(b".")


def starts_soon():
    time.sleep(80)


def accepts():
    socket.create_server(("127.0.0.1", 0)).accept()


def accepts_on(port):
    socket.create_server(("127.0.0.1", port), reuse_port=True).accept()


def polls():
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(f"socket{os.getpid()}")
        server.listen()
        select.select([server], [], [])


def reads_its_input():
    os.read(0, 1)


def reads_a_fifo():
    os.mkfifo(name := f"fifo{os.getpid()}")
    os.read(os.open(name, os.O_RDWR), 1)


def sleeps():
    time.sleep(1e6)


def waits_for_a_signal():
    woken = threading.Event()
    signal.signal(signal.SIGUSR1, lambda *_: woken.set())
    woken.wait()


def waits_for_itself():
    threading.Event().wait()


def owns_a_pool():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply(sleeps)


def read_from(descriptor):
    os.read(descriptor, 1)


def feed(descriptor):
    os.dup2(descriptor, 100)
    writes_now_and_then()


def polls_for_tasks(queue):
    with old_log():
        queue.get(timeout=600)


def fills(queue):
    with old_log():
        while True:
            queue.put(1)


def feeds_slowly(queue):
    queue.put(1)
    time.sleep(600)


def paces_itself(stop):
    with old_log():
        stop.wait(600)


def stores(get):
    with open("stored", "w") as output:
        while True:
            print(get(), file=output, flush=True)


def sends_slowly(connection):
    connection.send(1)
    time.sleep(600)


@contextlib.contextmanager
def old_log():
    with open(f"log{os.getpid()}", "wb", buffering=0) as log:
        log.write(b"started")
        os.utime(log.name, (1, 1))
        yield


def sharing(context, what):
    """Each child's work, with its argument."""
    if what in {"handed_socket", "same_port"}:
        server = socket.create_server(("127.0.0.1", 0), reuse_port=True)
        if what == "handed_socket":
            return [(socket.socket.accept, server)]
        port = server.getsockname()[1]
        server.detach()  # it keeps the port until this parent leaves
        return [(accepts_on, port)] * 2
    queue = context.Queue(1)
    if what == "slow_pipe":
        reader, writer = context.Pipe(duplex=False)
        return [(sends_slowly, writer), (stores, reader.recv)]
    return {
        "lone_poller": [(polls_for_tasks, queue)],
        "pollers": [(polls_for_tasks, queue)] * 2,
        "producers": [(fills, queue)] * 2,
        "fed_poller": [(lambda q: q.get(timeout=600), queue), (lambda _: writes_now_and_then(), queue)],
        "slow_producer": [(feeds_slowly, queue), (stores, queue.get)],
        "paced": [(paces_itself, context.Event())] * 2,
    }[what]


def start(how, work, *arguments):
    if how != "os":
        multiprocessing.get_context(how).Process(target=work, args=arguments).start()
    elif not os.fork():
        work(*arguments)
        os._exit(0)


TASKS = {"pool_in_task": computes, "pool_writes": writes_now_and_then}


def executor(context, what):
    server = None
    if what == "executor_of_a_server":  # its workers inherit the socket and the handler
        server = socket.create_server(("127.0.0.1", 0))
        signal.signal(signal.SIGUSR1, print)
    pool = concurrent.futures.ProcessPoolExecutor(2, context)
    if what == "executor_sleeps":
        for _ in range(2):
            pool.submit(sleeps)
    else:
        pool.submit(time.sleep, 0.1)
        pool.submit(int).result()
    return pool, server


def main(how, what):
    context = multiprocessing.get_context(None if how == "os" else how)
    if what.startswith("executor"):
        pool = executor(context, what)
    elif what in TASKS:
        pool = context.Pool(2)
        for _ in range(2):
            pool.apply_async(TASKS[what])
    elif what.startswith("sharing:"):
        pool = sharing(context, what.partition(":")[2])
        for work, argument in pool:
            start(how, work, argument)
    elif what == "manager":
        pool = context.Manager()
    elif what in {"queue", "fed_queue"}:
        queue = context.Queue()
        if what == "fed_queue":
            start(how, writes_now_and_then)
        for _ in range(2):
            start(how, queue.get)
    elif what in {"dead_pipe", "dead_socket", "live_pipe"}:
        ends = [end.detach() for end in socket.socketpair()] if what == "dead_socket" else os.pipe()
        start(how, read_from, ends[0])
        start(how, *((feed, ends[1]) if what == "live_pipe" else (read_from, ends[0])))
    else:
        pool = [context.Queue() for _ in range(3 * what.startswith("queues_"))]  # inherited, and never used
        for _ in range(2):
            start(how, globals()[what.replace("queues_", "")])
    wait_for_children_to_settle(busy=what in {"computes", "pool_in_task", "queues_computes"})
    os._exit(0)


def wait_for_children_to_settle(busy):
    import psutil

    def settled(child):
        if busy and not child.children() and "resource_tracker" not in child.cmdline()[-1]:
            return child.nice() == 19
        return child.status() == psutil.STATUS_SLEEPING

    calm = 0
    while calm < 3:
        calm = calm + 1 if all(map(settled, psutil.Process().children(recursive=True))) else 0
        time.sleep(0.03)


if __name__ == "__main__":
    main(*sys.argv[1:])
