"""Training: PyTorch's ranks under `torchrun`."""
