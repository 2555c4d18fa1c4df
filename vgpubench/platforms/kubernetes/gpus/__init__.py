"""The GPUs of a cluster, as NVIDIA's device plugin, GPU feature discovery and MIG manager present them."""
