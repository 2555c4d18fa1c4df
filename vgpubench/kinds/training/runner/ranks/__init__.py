"""The program of each rank. It runs under `torchrun`, in an environment that has PyTorch."""
