"""The part of inference that runs in a tenant: Triton's life, and LoadGen's traffic."""
