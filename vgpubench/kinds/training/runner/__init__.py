"""The part of training that runs in a tenant: `torchrun` and its ranks."""
