"""A stand-in for the little of PyTorch that the GPU tests use. Its tensors are only counted."""

from torch import cuda
from torch._C import TensorBase

uint8 = "uint8"


def empty(size, dtype, device):
    cuda.init()
    return TensorBase(size)
