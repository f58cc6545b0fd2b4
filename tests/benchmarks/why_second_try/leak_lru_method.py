import functools, time
import numpy as np
class Scan:
    def __init__(self, i):
        self.volume = np.ones((256, 256))
    @functools.lru_cache(maxsize=None)  # culprit: cache of Scan.mean
    def mean(self):
        return float(self.volume.mean())
for i in range(10**6):
    Scan(i).mean()
    time.sleep(0.1)
