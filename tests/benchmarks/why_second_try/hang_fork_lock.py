import threading, time, torch
from torch.utils.data import DataLoader, Dataset

class Stats:
    def __init__(self):
        self.lock, self.n = threading.Lock(), 0
    def flush_forever(self):
        while True:
            with self.lock:
                time.sleep(2)
            time.sleep(0.001)
    def count(self):
        with self.lock:  # culprit: both workers
            self.n += 1

stats = Stats()
class Images(Dataset):
    def __len__(self): return 1000
    def __getitem__(self, i):
        stats.count()
        return torch.zeros(3)

threading.Thread(target=stats.flush_forever, daemon=True).start()
time.sleep(0.3)
for batch in DataLoader(Images(), batch_size=4, num_workers=2):
    print(batch.shape)
