"""A global of a pool's workers remembers each document."""
import itertools, multiprocessing, time
SEEN = set()
def is_new(n):
    text = f"document {n} " * 8000
    SEEN.add(text)  # culprit
    time.sleep(0.06)
    return True
if __name__ == "__main__":
    with multiprocessing.Pool(2) as pool:
        for n in itertools.count(0, 8):
            pool.map(is_new, range(n, n + 8))
