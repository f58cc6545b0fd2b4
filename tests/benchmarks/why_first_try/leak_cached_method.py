"""An unbounded cache on a method keeps every sample."""
import functools, itertools, time
import numpy as np
class Spectrograms:
    @functools.lru_cache(maxsize=None)  # culprit
    def load(self, index):
        return np.ones((128, 256), "float32") * index
data = Spectrograms()
for i in itertools.count():
    data.load(i).mean()
    time.sleep(0.05)
