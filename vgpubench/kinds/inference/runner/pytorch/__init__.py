"""The `pytorch` provider. These modules run in an interpreter that has PyTorch and NumPy, and need nothing else."""
