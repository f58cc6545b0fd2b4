"""Training with a DataLoader's workers."""
import time, torch
data = torch.utils.data.TensorDataset(torch.randn(4000, 256), torch.randn(4000, 1))
model = torch.nn.Linear(256, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
losses = []
while True:
    for x, y in torch.utils.data.DataLoader(data, 16, num_workers=2):
        loss = (model(x) - y).pow(2).mean()
        optimizer.zero_grad(); loss.backward(); optimizer.step()
        losses.append(loss.item())
        time.sleep(0.05)
