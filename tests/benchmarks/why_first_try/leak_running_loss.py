"""A running total keeps every step's graph."""
import time
import torch
def validate(model):
    total = 0
    while True:
        total += model(torch.randn(64, 256)).pow(2).mean()  # culprit
        time.sleep(0.06)
validate(torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.Tanh()))
