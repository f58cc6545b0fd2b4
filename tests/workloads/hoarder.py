"""Takes sockets or threads until the kernel refuses one. Usage: hoarder.py KIND AT_ONCE PAUSE [STOP]"""

import itertools
import socket
import sys
import threading
import time

kind, at_once, pause, *stop = sys.argv[1:]
threading.stack_size(1 << 16)
held = []
for count in itertools.islice(itertools.count(), int(stop[0]) if stop else None):
    if kind == "sockets":
        held.append(socket.socket(socket.AF_UNIX))
    else:
        threading.Thread(target=time.sleep, args=(600,), daemon=True).start()
    time.sleep(float(pause) * (count >= int(at_once)))
print("ready", flush=True)
time.sleep(600)
