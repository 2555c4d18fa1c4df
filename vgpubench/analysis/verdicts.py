"""Puts comparisons into sentences."""

from vgpubench.analysis.comparison import Comparison
from vgpubench.analysis.effects import BARE_METAL, VIRTUAL, ranks_of
from vgpubench.analysis.row import Row
from vgpubench.analysis.statistics import Estimate

_TITLES = {
    "resnet50": "ResNet50",
    "bert": "BERT",
    "distilbert": "DistilBERT",
    "transformer-base": "Transformer base",
    "transformer-big": "Transformer big",
    "offline": "Offline",
    "server": "Server",
    "single-stream": "SingleStream",
    "multi-stream": "MultiStream",
}


def title(name: str) -> str:
    return _TITLES.get(name, name)


def verdict(row: Row, comparison: Comparison | None, lacking: str) -> str | None:
    """None for a row that is its own baseline. `lacking` names the baseline that was looked for."""
    subject = _subject(row)
    if row.estimate is None:
        return _about(row, f"no measurement of {subject} counts")
    if row.estimate.value == 0:
        return _about(row, f"{subject} cannot meet the latency bound at any rate")
    if row.harness_bound:
        limit = "at least" if row.better == "higher" else "at most"
        figure = f"{limit} {row.estimate.value:,.6g} {row.unit}"
        return _about(row, f"{subject} gives {figure}. The harness may be the limit, so it gets no verdict")
    if comparison is None:
        return _about(row, f"{subject} is not compared: {lacking} was not measured")
    if comparison.baseline is row:
        return None
    other = _baseline_name(comparison.baseline, row)
    if comparison.ratio and row.is_partial and not row.training:
        whole = "the GPU" if row.gpus else "the cores"
        measure = "latency" if row.better == "lower" else "throughput"
        claim = f"uses {row.share:.0%} of {whole} and has {comparison.ratio.value:.0%} of the {measure} of {other}"
        return _about(row, f"{subject} {claim}. It gets no verdict on splitting", comparison)
    per_gpu = row.better == "higher" and row.gpus and comparison.baseline.gpus not in (None, row.gpus)
    return _compared(row, f"{subject}, per GPU," if per_gpu else subject, other, comparison)


def change_verdict(row: Row, comparison: Comparison, earlier: str) -> str:
    return _compared(row, _subject(row), f"the same in {earlier}", comparison)


def virtualization_verdict(row: Row, comparison: Comparison) -> str:
    other = f"the same on bare metal ({comparison.baseline.scenario})"
    return _compared(row, f"{_layout(row)} on vSphere ({row.scenario})", other, comparison)


def interference_verdict(row: Row, profile: str, comparison: Comparison) -> str:
    subject = f"a {profile} beside busy neighbours ({row.scenario})"
    return _compared(row, subject, f"one alone ({comparison.baseline.scenario})", comparison)


def sweep_verdict(row: Row, key: str, comparison: Comparison) -> str:
    other = f"with {key} {comparison.baseline.workload.sweep.get(key, 'left open')}"
    return _compared(row, f"{row.scenario} with {key} {row.workload.sweep[key]}", other, comparison)


def scaling_verdict(row: Row, speedup: Comparison, efficiency: Estimate | None) -> str:
    smallest, fewest = speedup.baseline, ranks_of(speedup.baseline)
    subject = f"{ranks_of(row)} ranks ({row.scenario})"
    other = f"{fewest}" if smallest.scenario == row.scenario else f"{fewest} ({smallest.scenario})"
    if speedup.ratio is None or efficiency is None:
        return _about(row, f"{subject} are not compared with {other}: {speedup.obstacle}")
    found = speedup.ratio
    interval = "with no interval" if found.low is None else f"95% interval {found.low:.2f} to {found.high:.2f}"
    claim = f"train {found.value:.2f} times as fast as {other}, {interval}: {efficiency.value:.0%} of the ideal"
    return _about(row, f"{subject} {claim}", speedup)


def _about(row: Row, claim: str, comparison: Comparison | None = None) -> str:
    variant = f" ({row.variant})" if row.variant else ""
    unlike = f" They differ in {'; '.join(comparison.differences)}." if comparison and comparison.differences else ""
    return f"For {title(row.model)}{variant} in {title(row.mode)} mode, {claim}.{unlike}"


def _compared(row: Row, subject: str, other: str, comparison: Comparison) -> str:
    if comparison.ratio is None:
        return _about(row, f"{subject} is not compared with {other}: {comparison.obstacle}")
    return _about(row, _difference(subject, other, comparison.ratio, row), comparison)


def _layout(row: Row) -> str:
    if row.is_unsplit and row.gpus and not row.is_sliced and not row.training:
        return "the whole GPU" if row.gpus == 1 else f"a set of {row.gpus} whole GPUs"
    return row.layout


def _subject(row: Row) -> str:
    return row.scenario if row.share is None else f"{_layout(row)} ({row.scenario})"


def _baseline_name(baseline: Row, row: Row) -> str:
    name = baseline.scenario
    if not baseline.is_unsplit:
        return name
    whole = _layout(baseline) if baseline.gpus else "all cores as one tenant"
    place = {BARE_METAL: " on bare metal", VIRTUAL: " on vSphere"}.get(baseline.platform, "")
    whole = f"the {baseline.tenants[0].profile} slice" if baseline.is_sliced else whole
    return f"{whole}{place * (baseline.platform != row.platform)} ({name})"


def _difference(subject: str, other: str, ratio: Estimate, row: Row) -> str:
    latency = row.better == "lower"
    if ratio.low is not None and ratio.high is not None and ratio.covers(1):
        return (
            f"{subject} shows no clear difference from {other}: anything from {_percent(ratio.low)}% "
            f"{'lower latency' if latency else 'less'} to {_percent(ratio.high)}% "
            f"{'higher' if latency else 'more'} is plausible"
        )
    size, rose = _percent(ratio.value), ratio.value > 1
    if latency:
        claim = f"{subject} is {'worse' if rose else 'better'}, with {size}% "
        claim += f"{'higher' if rose else 'lower'} latency than {other}"
    else:
        claim = (
            f"{subject} {'trains on' if row.training else 'serves'} {size}% {'more' if rose else 'less'} than {other}"
        )
    if ratio.low is None or ratio.high is None:
        return f"{claim}, with no interval" + ("" if row.record.origin else ": that takes two repeats on each side")
    near, far = (ratio.low, ratio.high) if rose else (ratio.high, ratio.low)
    return f"{claim}, 95% interval {_percent(near)} to {_percent(far)}%"


def _percent(ratio: float) -> str:
    change = abs(ratio - 1) * 100
    return f"{change:.0f}" if change >= 9.95 else f"{change:.1f}"
