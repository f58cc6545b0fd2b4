import time, torch
from collections import defaultdict
class Probe:
    def __init__(self, model):
        self.acts = defaultdict(list)
        for name, layer in model.named_children():
            layer.register_forward_hook(self.hook(name))
    def hook(self, name):
        def save(module, args, out):
            self.acts[name].append(out.detach())  # culprit: acts
        return save
def main():
    model = torch.nn.Sequential(torch.nn.Linear(16, 512), torch.nn.ReLU(), torch.nn.Linear(512, 1))
    Probe(model)
    while True:
        model(torch.randn(64, 16))
        time.sleep(0.05)
main()
