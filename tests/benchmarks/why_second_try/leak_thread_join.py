import threading, time
import numpy as np, pandas as pd
class Collector(threading.Thread):
    def __init__(self):
        super().__init__()
        self.history = pd.DataFrame()
    def run(self):
        while True:
            tick = pd.DataFrame(np.random.rand(5000, 8))
            self.history = pd.concat([self.history, tick])  # culprit: history
            time.sleep(0.25)
c = Collector()
c.start()
c.join()
