import torch
print("ready", flush=True)
net = torch.nn.Sequential(*[torch.nn.Linear(768, 768) for _ in range(6)]); opt = torch.optim.Adam(net.parameters())
for _ in range(60): opt.zero_grad(); net(torch.randn(64, 768)).square().mean().backward(); opt.step()
