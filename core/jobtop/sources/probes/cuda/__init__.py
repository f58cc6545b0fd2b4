"""What the driver does not tell of CUDA memory: PyTorch's own figures, and how a process ended."""
