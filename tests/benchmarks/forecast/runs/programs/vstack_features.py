import numpy as np
print("ready", flush=True)
r = np.random.default_rng(3); features = np.zeros((0, 256))
while True:
    batch = r.normal(size=(400, 256)); np.linalg.svd(batch[:200], compute_uv=False)
    features = np.vstack([features, batch])
