"""Programs whose children outlive them: `outlivers.py HOW WHAT`, run in an empty folder.

HOW is `os` for a bare fork, or multiprocessing's start method. The parent leaves once they have settled.
"""

import concurrent.futures
import multiprocessing
import os
import select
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


def read_from(descriptor):
    os.read(descriptor, 1)


def feed(descriptor):
    os.dup2(descriptor, 100)
    writes_now_and_then()


def start(how, work, *arguments):
    if how != "os":
        multiprocessing.get_context(how).Process(target=work, args=arguments).start()
    elif not os.fork():
        work(*arguments)
        os._exit(0)


def main(how, what):
    context = multiprocessing.get_context(None if how == "os" else how)
    if what == "executor":
        (pool := concurrent.futures.ProcessPoolExecutor(2, context)).submit(time.sleep, 0.1)
        pool.submit(int).result()
    elif what in {"pool_in_task", "pool_writes"}:
        pool = context.Pool(2)
        for _ in range(2):
            pool.apply_async(computes if what == "pool_in_task" else writes_now_and_then)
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
        for _ in range(2):
            start(how, globals()[what])
    wait_for_children_to_settle(busy=what in {"computes", "pool_in_task"})
    os._exit(0)


def wait_for_children_to_settle(busy):
    import psutil

    def settled(child):
        return child.nice() == 19 if busy else child.status() == psutil.STATUS_SLEEPING

    calm = 0
    while calm < 3:
        calm = calm + 1 if all(map(settled, psutil.Process().children(recursive=True))) else 0
        time.sleep(0.03)


if __name__ == "__main__":
    main(*sys.argv[1:])
