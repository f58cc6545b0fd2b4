import numpy as np
print("ready", flush=True)
r = np.random.default_rng(7); data = r.random((8000, 1000)); out = []
for _ in range(130): np.sort(data[r.integers(8000, size=600)])
while True: out.append(np.sort(data[r.integers(8000, size=600)])[:90].copy())
