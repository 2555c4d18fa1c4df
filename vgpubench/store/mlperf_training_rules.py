"""What MLPerf Training asks of each benchmark. The figures are those that `mlperf-logging` 4.1 checks."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Benchmark:
    """One benchmark's rules."""

    runs: int | None
    """How many make a result."""
    measure: str | None = None
    """Its quality, if that is one fraction that rises. It is shown as a hundred times that."""
    target: float | None = None
    unit: Literal["%", ""] = "%"
    counts_epochs: bool = False
    """Whether `epoch_num` in its logs counts epochs. BERT's and the language models' count samples or tokens."""


_BENCHMARKS = {
    "resnet": Benchmark(5, "top-1", 75.9, counts_epochs=True),
    "ssd": Benchmark(5, "mAP", 34.0, counts_epochs=True),
    "retinanet": Benchmark(5, "mAP", 34.0, counts_epochs=True),
    "unet3d": Benchmark(40, "mean Dice", 90.8, counts_epochs=True),
    "transformer": Benchmark(10, "BLEU", 25.0, unit="", counts_epochs=True),
    "gnmt": Benchmark(10, "BLEU", 24.0, unit="", counts_epochs=True),
    "bert": Benchmark(10, "masked-word accuracy", 72.0),
    "dlrm": Benchmark(5, "AUC", 80.25),
    "dlrm_dcnv2": Benchmark(10, "AUC", 80.275),
    "gnn": Benchmark(10, "accuracy", 72.0),
    "rgat": Benchmark(10, "accuracy", 72.0),
    "maskrcnn": Benchmark(5, counts_epochs=True),
    "rnnt": Benchmark(10, counts_epochs=True),
    "minigo": Benchmark(10),
    "stable_diffusion": Benchmark(10),
    "flux1": Benchmark(10),
    "gpt3": Benchmark(3),
    "llama2_70b_lora": Benchmark(10),
    "llama31_8b": Benchmark(10),
    "llama31_405b": Benchmark(3),
}
_FIRST_SSD = Benchmark(5, "mAP", 23.0, counts_epochs=True)
_IN_EARLY_ROUNDS = {
    ("ssd", "v0.6"): _FIRST_SSD,
    ("ssd", "v0.7"): _FIRST_SSD,
    ("ssd", "v1.0"): _FIRST_SSD,
    ("ssd", "v1.1"): _FIRST_SSD,
    ("bert", "v0.7"): Benchmark(10, "masked-word accuracy"),  # its target depended on the batch size
}


def benchmark_named(name: str, mlperf_round: str | None) -> Benchmark:
    """A benchmark's rules in this round. Of one that is not listed, nothing is known."""
    usual = _BENCHMARKS.get(name, Benchmark(runs=None))
    return _IN_EARLY_ROUNDS.get((name, mlperf_round or ""), usual)
