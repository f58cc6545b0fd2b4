import collections, time, threading, queue
import numpy as np
replay = collections.deque(maxlen=100)
rewards = []
q = queue.Queue(8)
def actor():
    while True:
        q.put(np.ones((128, 128)))
threading.Thread(target=actor, daemon=True).start()
while True:
    replay.append(q.get())
    rewards.append(float(replay[-1][0, 0]))
    time.sleep(0.02)
