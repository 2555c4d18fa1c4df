"""Runs under `torchrun`, in an environment that has PyTorch."""
