import time, torch, numpy as np
from torch.utils.data import DataLoader, Dataset
class Clips(Dataset):
    def __init__(self):
        self.cache = {}
    def __len__(self): return 10**5
    def __getitem__(self, i):
        if i not in self.cache:
            self.cache[i] = np.ones(40_000, dtype=np.float32)  # culprit: worker's dataset.cache
        return torch.from_numpy(self.cache[i][:16].copy())
for batch in DataLoader(Clips(), batch_size=4, num_workers=2):
    time.sleep(0.08)
