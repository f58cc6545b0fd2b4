"""A buffer is flushed every two seconds."""
import time
import numpy as np
rows = []
while True:
    rows.append(np.ones(50_000))
    if len(rows) == 40:
        rows.clear()
    time.sleep(0.05)
