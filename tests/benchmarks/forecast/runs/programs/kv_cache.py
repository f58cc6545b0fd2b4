import torch
keys = [torch.zeros(1, 512) for _ in range(24)]
print("ready", flush=True)
while True:
    for layer, k in enumerate(keys):
        keys[layer] = torch.cat([k, torch.randn(48, 512)]); (keys[layer] @ k[-1]).softmax(0)
