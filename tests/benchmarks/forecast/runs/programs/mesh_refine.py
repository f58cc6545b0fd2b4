import numpy as np
print("ready", flush=True)
n = 500; levels = []
while True:
    u = np.random.default_rng(n).random((n, n)); levels.append(u.astype("f4"))
    for _ in range(6): u = 0.25 * (np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1))
    n = int(n * 1.05)
