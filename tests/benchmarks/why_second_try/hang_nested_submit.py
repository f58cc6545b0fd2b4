import time
from concurrent.futures import ThreadPoolExecutor
import pandas as pd
pool = ThreadPoolExecutor(2)
def read_part(p):
    return pd.DataFrame({"a": [p]})
def read_table(t):
    time.sleep(0.2)
    parts = [pool.submit(read_part, p) for p in range(3)]
    return pd.concat([f.result() for f in parts])  # culprit: pool threads
tables = list(pool.map(read_table, range(4)))
