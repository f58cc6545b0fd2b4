import multiprocessing
import threading
import time

lock = threading.Lock()


def flush():
    with lock:
        time.sleep(1)


def work(item):
    if item == 5:
        with lock:  # culprit
            pass
    return item


if __name__ == "__main__":
    threading.Thread(target=flush).start()
    time.sleep(0.1)
    with multiprocessing.get_context("fork").Pool(4) as pool:
        pool.map_async(work, range(20), chunksize=1).wait(120)
