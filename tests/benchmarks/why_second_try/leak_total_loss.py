import time, torch
def train():
    model = torch.nn.Sequential(torch.nn.Linear(16, 512), torch.nn.Tanh(), torch.nn.Linear(512, 1))
    val_loss = 0
    while True:
        loss = model(torch.randn(128, 16)).pow(2).mean()
        val_loss += loss  # culprit: val_loss (graph)
        time.sleep(0.05)
train()
