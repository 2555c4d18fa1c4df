"""The values that `--help` lists for each flag.

They are written out because loading the kinds and the platforms would make the help slow. A test compares them with
what the flags accept.
"""

from collections.abc import Sequence

RULESETS = ("mlperf-v1.1", "mlperf-v4.1", "screen", "quick")
MODES = ("offline", "server", "single-stream", "isolation", "training", "time-to-quality")
SERVED_MODELS = ("resnet50", "bert", "distilbert")
MODELS = (*SERVED_MODELS, "transformer-base", "transformer-big")
PROVIDERS = ("cpu", "cuda", "tensorrt", "tensorrt-plan", "pytorch")
PRECISIONS = ("fp32", "fp16", "int8")
LLM_PRECISIONS = ("bf16", "fp16", "fp8", "q8_0", "fp32")
PLATFORMS = ("bare-metal", "vsphere", "kubernetes", "local")
"""In the order in which `explore` looks for hardware."""
FORMATS = ("table", "html", "pdf", "md", "csv", "json", "xlsx")


def either(choices: Sequence[str]) -> str:
    """Such as `a, b or c`."""
    *others, last = choices
    return f"{', '.join(others)} or {last}"
