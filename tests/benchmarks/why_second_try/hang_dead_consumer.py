import queue, threading, time
import numpy as np
q = queue.Queue(maxsize=4)
def writer():
    while True:
        item = q.get()
        if item["i"] == 7:
            raise OSError("disk quota")
def heartbeat():
    while True:
        time.sleep(5)
def produce():
    for i in range(1000):
        q.put({"i": i, "x": np.zeros(10)})  # culprit: main
threading.Thread(target=heartbeat, daemon=True).start()
threading.Thread(target=writer, daemon=True).start()
produce()
