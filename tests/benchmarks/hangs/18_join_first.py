"""It joins a child before it drains the queue that the child must flush to end."""

import multiprocessing


def score(results):
    results.put(bytes(1 << 20))


if __name__ == "__main__":
    results = multiprocessing.Queue()
    child = multiprocessing.Process(target=score, args=(results,))
    child.start()
    child.join()  # culprit
    results.get()
