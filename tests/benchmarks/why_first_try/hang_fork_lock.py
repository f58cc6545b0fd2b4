"""A pool is forked while a thread holds a lock."""
import multiprocessing, threading, time
lock = threading.Lock()
def upload():
    with lock:
        time.sleep(1)
def tokenize(n):
    if n == 5:
        with lock:  # culprit
            pass
    return n
threading.Thread(target=upload).start()
time.sleep(0.2)
with multiprocessing.get_context("fork").Pool(3) as pool:
    pool.map(tokenize, range(12))
