"""The names of the providers, which lab files, flags and records share."""

from typing import Literal, get_args

Provider = Literal["cpu", "cuda", "tensorrt", "tensorrt-plan", "pytorch"]
"""What computes behind Triton. The first three are ONNX Runtime's execution providers."""
PROVIDERS: tuple[Provider, ...] = get_args(Provider)
