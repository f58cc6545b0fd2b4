import numpy as np
print("ready", flush=True)
r = np.random.default_rng(14); parts = [np.sort(r.normal(size=200000)) for _ in range(90)]
for _ in range(500): np.argsort(parts[r.integers(90)][::-1] * r.random(200000)[0])
extra = [np.sort(r.normal(size=200000)) for _ in range(30)]
for _ in range(400): np.fft.rfft(extra[r.integers(30)])
