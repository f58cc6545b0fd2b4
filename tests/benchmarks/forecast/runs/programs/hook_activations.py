import torch
net = torch.nn.Sequential(torch.nn.Conv2d(3, 16, 3), torch.nn.ReLU(), torch.nn.Conv2d(16, 16, 3)); seen = []
net[1].register_forward_hook(lambda m, i, o: seen.append(o.detach()[:2].clone()))
print("ready", flush=True)
while True: net(torch.randn(8, 3, 48, 48)).sum().backward()
