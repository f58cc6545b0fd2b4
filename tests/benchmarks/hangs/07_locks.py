import threading
import time

cache, stats = threading.Lock(), threading.Lock()


def refresh():
    with cache:
        time.sleep(0.2)
        with stats:  # culprit
            pass


def report():
    with stats:
        time.sleep(0.2)
        with cache:  # culprit
            pass


if __name__ == "__main__":
    threads = [threading.Thread(target=f, daemon=True) for f in (refresh, report)]
    for thread in threads:
        thread.start()
    threads[0].join(120)
