import time, matplotlib
matplotlib.use("Agg")
import matplotlib.pyplot as plt
import numpy as np
def plot(step):
    plt.figure(figsize=(10, 8))  # culprit: Gcf.figs
    plt.plot(np.arange(10))
    plt.savefig("/dev/null", format="raw")
for step in range(10**6):
    plot(step)
    time.sleep(0.7)
