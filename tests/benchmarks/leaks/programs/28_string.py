import time

import numpy as np


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


class Report:
    text = ""

    def add(self, batch):
        self.text += ",".join(map(str, batch[:6].ravel().tolist()))


def main():
    report = Report()
    for step in range(600):
        report.add(load(step))
        time.sleep(0.1)


main()
