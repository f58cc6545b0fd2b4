"""Runs in each program, and logs how long its main thread stays in jobtop's code at a time."""

import os
import sys
import threading
import time


def in_jobtop(main):
    frame = sys._current_frames()[main]
    while frame and not frame.f_code.co_filename.startswith("<jobtop"):
        frame = frame.f_back
    return frame is not None


def watch(main, log):
    clock = time.pthread_getcpuclockid(main)
    modules = 0
    while True:
        if modules != len(sys.modules):  # the benchmark waits for the imports to end
            modules = len(sys.modules)
            os.utime(log)
        wall, cpu, paused = time.monotonic(), time.clock_gettime(clock), False
        time.sleep(0.004)
        while in_jobtop(main):
            paused = True
            time.sleep(0.004)
        if paused:
            os.write(log, f"{time.monotonic() - wall} {time.clock_gettime(clock) - cpu}\n".encode())


if path := os.environ.pop("PAUSE_LOG", None):
    log = os.open(path, os.O_WRONLY | os.O_APPEND)
    threading.Thread(target=watch, args=(threading.get_ident(), log), daemon=True).start()
