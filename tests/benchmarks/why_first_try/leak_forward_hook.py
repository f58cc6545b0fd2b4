"""A forward hook saves activations in a closure."""
import collections, time
import torch
def watch(model):
    activations = collections.defaultdict(list)
    def hook(module, args, output):
        activations[type(module).__name__].append(output.detach())  # culprit
    for layer in model:
        layer.register_forward_hook(hook)
def main():
    model = torch.nn.Sequential(torch.nn.Linear(64, 512), torch.nn.ReLU())
    watch(model)
    while True:
        model(torch.randn(32, 64)).sum().backward()
        time.sleep(0.05)
main()
