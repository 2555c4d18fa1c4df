"""Inference: a model behind Triton, under LoadGen's traffic."""
