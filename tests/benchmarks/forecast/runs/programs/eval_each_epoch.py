import numpy as np
print("ready", flush=True)
r = np.random.default_rng(4); w = r.normal(size=(200, 200)); kept = []
while True:
    for _ in range(110): np.tanh(r.normal(size=(128, 200)) @ w)
    scores = [r.random((300, 1000)) for _ in range(16)]; kept.append(np.concatenate(scores[:6]))
    del scores
