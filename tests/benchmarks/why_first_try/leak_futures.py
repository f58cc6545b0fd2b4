"""Finished futures keep their results."""
import os, time
from concurrent.futures import ThreadPoolExecutor
def fetch(n):
    return os.urandom(100_000)
def main():
    futures = []
    with ThreadPoolExecutor(4) as pool:
        while True:
            futures.append(pool.submit(fetch, 1))  # culprit
            time.sleep(0.05)
main()
