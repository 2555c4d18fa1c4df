"""Puts comparisons into sentences."""

from collections.abc import Mapping

from vgpubench.analysis.best import Ranking
from vgpubench.analysis.comparison import Comparison
from vgpubench.analysis.conditions import SCHEDULER
from vgpubench.analysis.convergence import NEVER, notes_on
from vgpubench.analysis.decision import Decision
from vgpubench.analysis.isolation import Isolation, Tail
from vgpubench.analysis.result import Result, rounded_bound
from vgpubench.analysis.statistics import Estimate
from vgpubench.analysis.sweep_points import unmatched_settings
from vgpubench.kinds.reader import LATENCY
from vgpubench.schema.records import BEST_EFFORT, EPOCH_S, EPOCHS_TO_TARGET, MAX_ROUNDS

_TIME_MAY_EXPLAIN_IT = "They were not measured in the same rounds, so time may explain it."
_CARDS_MAY_EXPLAIN_IT = "They had no card in common, which may explain a few percent."


def main_verdict(result: Result, comparison: Comparison | None, wanted_baseline: str) -> str | None:
    """The sentence on a result's main comparison, or on why it has none. None if it is its own baseline.

    `wanted_baseline` names the baseline that was looked for.
    """
    name = _name(result)
    estimate = result.summary.estimate
    if result.never_converges:
        return convergence_verdict(result)
    if estimate is None:
        return _sentence(result, f"no measurement of {name} counts")
    if not result.fits:
        return _misfit_sentence(result, name)
    if estimate.value == 0:
        return _sentence(result, f"{name} cannot meet the latency bound at any rate")
    if result.summary.harness_bound:
        limit = "at least" if result.is_throughput else "at most"
        figure = f"{limit} {rounded_bound(result):,.10g} {result.unit}"
        return _sentence(result, f"{name} gives {figure}. The harness may be the limit, so it gets no verdict")
    if comparison is None:
        return _sentence(result, f"{name} is not compared: {wanted_baseline} was not measured")
    if comparison.baseline is result:
        return None

    allocation = result.allocation
    baseline_name = _baseline_name(comparison.baseline, result) + _point_of(comparison.baseline, result)
    if comparison.ratio and allocation.is_partial and not result.is_distributed:
        hardware = "the GPU" if allocation.gpus else "the cores"
        measure = "throughput" if result.is_throughput else "latency"
        uses = f"uses {allocation.share:.0%} of {hardware}"
        has = f"has {comparison.ratio.value:.0%} of the {measure} of {baseline_name}"
        return _sentence(result, f"{name} {uses} and {has}. It gets no verdict on splitting", comparison)
    baseline_gpus = comparison.baseline.allocation.gpus
    if result.is_throughput and allocation.gpus and baseline_gpus not in (None, allocation.gpus):
        name = f"{name}, per GPU,"
    return _compared(result, name, baseline_name, comparison)


def convergence_verdict(result: Result) -> str:
    """The sentence on runs of which too few reached their target to give a time."""
    failures = " and ".join(notes_on(result.summary.runs, has_a_time=False))
    sentence = _sentence(result, f"{_name(result)} gives no time to quality: {failures}")
    if any(run.convergence.outcome == "diverged" for run in result.summary.runs):
        sentence += " Try a lower learning rate, or a longer warm-up."
    elif not result.evidence.is_imported:
        sentence += " It may need a higher `max_epochs`."
    return sentence


def best_verdict(ranking: Ranking) -> str:
    """The sentence on which of several ways to share the hardware is best."""
    leader = ranking.candidates[0]
    names = [_name_with_point(result) for result in ranking.tied_for_best]
    among = f"of the {len(ranking.candidates)} compared"
    if len(names) == 1:
        claim = f"{names[0]} is clearly the best {among}"
    elif len(names) == len(ranking.candidates):
        claim = f"none {among} is clearly worse than the leader, {names[0]}"
    else:
        claim = f"{len(names)} {among} are tied for best: {', '.join(names[:-1])} and {names[-1]}"
    for result in ranking.candidates:
        if not result.fits:
            claim += f"; {_name_with_point(result)} does not fit: {result.misfit}"
    subject = leader.subject
    sentence = _about(subject.model_title, subject.workload.variant, subject.mode_title, claim)
    return sentence if ranking.is_paired else f"{sentence} {_TIME_MAY_EXPLAIN_IT}"


def change_verdict(result: Result, comparison: Comparison, earlier_campaign: str) -> str:
    """The sentence on a result against the same one in an earlier campaign."""
    return _compared(result, _name(result), f"the same in {earlier_campaign}", comparison, can_add_rounds=False)


def virtualization_verdict(result: Result, comparison: Comparison) -> str:
    """The sentence on VMs against the same layout on bare metal."""
    name = f"{_layout(result)} on {result.allocation.platform.label} ({result.scenario})"
    baseline = comparison.baseline
    baseline_name = f"the same on bare metal ({baseline.scenario}){_point_of(baseline, result)}"
    return _compared(result, name, baseline_name, comparison)


def interference_verdict(result: Result, profile: str, comparison: Comparison) -> str:
    """The sentence on a tenant beside busy neighbours against one alone."""
    name = f"a {profile} beside busy neighbours ({result.scenario})"
    baseline = comparison.baseline
    return _compared(result, name, f"one alone ({baseline.scenario}){_point_of(baseline, result)}", comparison)


def isolation_verdict(result: Result, isolation: Isolation) -> str:
    """The sentences on a held tenant's tails with its neighbours flat out, against those with them idle."""
    subject = result.subject
    model = f"{subject.model_title} ({subject.variant})" if subject.variant else subject.model_title
    setting = f"for {model} on {_name(result)}"
    decision = isolation.comparison.decision
    if decision is None:
        tail = isolation.tails[0]
        seen = f"a tenant's {tail_title(tail)} was {_times(tail.ratio.value)} times as long"
        return f"With its neighbours busy, {seen}, {setting}. It gets no verdict: {isolation.comparison.obstacle}."

    claims = [f"{tail_title(tail)} is {_times_as_long(tail.ratio)}" for tail in isolation.tails]
    sentences = [f"With its neighbours flat out, a tenant's {', and its '.join(claims)}, {setting}."]
    first = tail_title(isolation.tails[0])
    if isolation.tails[0].ratio.low is None:
        sentences.append("An interval takes two repeats.")
    elif decision.outcome == "equal":
        sentences.append(f"Its {first} is equal within {decision.tolerance_percent:g}%.")
    elif decision.outcome == "open":
        sentences.append(f"Its {first} shows no clear difference.")
    sentences += filter(None, (broken_bound(tail) for tail in isolation.tails))
    return " ".join(sentences)


def tail_title(tail: Tail) -> str:
    """Such as `p99`, or `p99 TTFT`."""
    percentile = f"p{tail.percentile:g}"
    return percentile if tail.name == LATENCY else f"{percentile} {tail.name}"


def scheduler_verdict(result: Result, comparison: Comparison) -> str:
    """The sentence on time-sliced vGPUs under one policy against the same under another."""
    baseline = comparison.baseline
    name = f"{_layout(result)} under {result.scheduling} ({result.scenario})"
    baseline_name = f"the same under {baseline.scheduling} ({baseline.scenario}){_point_of(baseline, result)}"
    return _compared(result, name, baseline_name, comparison, can_add_rounds=False)


def sweep_verdict(result: Result, key: str, comparison: Comparison) -> str:
    """The sentence on one value of a swept setting against its first."""
    value = result.subject.workload.sweep[key]
    first_value = comparison.baseline.subject.workload.sweep.get(key, "left open")
    return _compared(result, f"{result.scenario} with {key} {value}", f"the same with {key} {first_value}", comparison)


def scaling_verdict(result: Result, speedup: Comparison, efficiency: Estimate | None) -> str:
    """The sentence on a distributed job against the one with the fewest ranks."""
    smallest = speedup.baseline
    name = f"{result.ranks} ranks ({result.scenario})"
    baseline_name = str(smallest.ranks)
    if smallest.scenario != result.scenario:
        baseline_name += f" ({smallest.scenario}){_point_of(smallest, result)}"
    ratio = speedup.gain_estimate
    if ratio is None or efficiency is None:
        return _sentence(result, f"{name} are not compared with {baseline_name}: {speedup.obstacle}")
    interval = "with no interval" if ratio.low is None else f"95% interval {ratio.low:.2f} to {ratio.high:.2f}"
    verb = "reach the target" if result.is_time_to_quality else result.reader.scaling_verb
    claim = f"{name} {verb} {ratio.value:.2f} times as fast as {baseline_name}"
    return _sentence(result, f"{claim}, {interval}: {efficiency.value:.0%} of the ideal", speedup)


def _about(model: str, variant: str, mode: str, claim: str) -> str:
    if variant:
        model += f" ({variant})"
    return f"For {model} in {mode} mode, {claim}."


def _sentence(result: Result, claim: str, comparison: Comparison | None = None) -> str:
    """The claim, after what it is about. Then the conditions that differ, and whether time is one of them."""
    subject = result.subject
    sentence = _about(subject.model_title, subject.variant, subject.mode_title, claim)
    if comparison is None:
        return sentence
    return " ".join([sentence, *remarks_on(result, comparison)])


def remarks_on(result: Result, comparison: Comparison) -> list[str]:
    """Sentences on what else may explain a ratio: the epochs, the conditions that differ, time, and the cards."""
    remarks = []
    if result.is_time_to_quality and comparison.ratio:
        remarks += _about_the_runs(result, comparison)
    if comparison.differences:
        remarks.append(f"They differ in {'; '.join(comparison.differences)}.")
    is_unpaired = comparison.decision is not None and comparison.decision.statistics.rounds == 0
    if is_unpaired and not result.evidence.is_imported:
        remarks.append(_TIME_MAY_EXPLAIN_IT)
    if comparison.decision is not None and comparison.decision.statistics.cards_may_explain_it:
        remarks.append(_CARDS_MAY_EXPLAIN_IT)
    return remarks


def _about_the_runs(result: Result, comparison: Comparison) -> list[str]:
    """Sentences on two times to quality: their epochs, their jobs, and the runs that failed."""
    baseline = comparison.baseline
    sentences = []
    if all(EPOCHS_TO_TARGET in each.summary.metrics for each in (result, baseline)):
        sentences.append(f"That is {_epochs_and_their_time(result)}, against {_epochs_and_their_time(baseline)}.")
    jobs = len(result.summary.per_tenant)
    baseline_jobs = len(baseline.summary.per_tenant)
    if result.is_distributed and baseline.is_distributed and jobs != baseline_jobs:
        models = comparison.gain * jobs / baseline_jobs
        sentences.append(
            f"The time is each job's, and it runs {jobs} side by side against {baseline_jobs}, "
            f"so it trains {models:.2f} times as many models an hour."
        )
    for whose, each in (("its", result), ("the baseline's", baseline)):
        times = each.summary.repeat_values.values
        if NEVER in times:
            sentences.append(
                f"The interval does not allow for the {times.count(NEVER)} of {whose} {len(times)} runs that failed."
            )
    return sentences


def _epochs_and_their_time(result: Result) -> str:
    """Such as `35 epochs of 46.9 s`."""
    metrics = result.summary.metrics
    epoch_s = metrics[EPOCH_S].value
    seconds = f"{epoch_s:.3g}" if epoch_s < 100 else f"{epoch_s:,.0f}"
    return f"{metrics[EPOCHS_TO_TARGET].value:.3g} epochs of {seconds} s"


def _misfit_sentence(result: Result, name: str) -> str:
    return _sentence(result, f"{name} does not fit: {result.misfit}")


def _compared(
    result: Result, name: str, baseline_name: str, comparison: Comparison, can_add_rounds: bool = True
) -> str:
    if not result.fits:
        return _misfit_sentence(result, name)
    ratio = comparison.ratio
    decision = comparison.decision
    if ratio is None or decision is None:
        return _sentence(result, f"{name} is not compared with {baseline_name}: {comparison.obstacle}")

    difference = f"{_difference(result, ratio)} than {baseline_name}"
    within = f"within {decision.tolerance_percent:g}%"
    if decision.outcome == "equal" and ratio.covers(1):
        claim = f"{name} is equal to {baseline_name} {within}: {_plausible_range(result, ratio)}"
    elif decision.outcome == "equal":
        claim = f"{name} {difference}, {_interval(ratio)}, which is equal {within}"
    elif decision.outcome != "open" or result.evidence.is_imported:
        claim = f"{name} {difference}, {_interval(ratio)}"
    elif ratio.low is None:
        so_far = f"so far it {_difference(result, ratio)}, but an interval takes two repeats on each side"
        claim = f"{name} is not yet decided against {baseline_name}: {so_far}"
    else:
        claim = f"{name} shows no clear difference from {baseline_name}: {_plausible_range(result, ratio)}"
        if can_add_rounds:
            return f"{_sentence(result, claim, comparison)} {effort_left(decision)}"
    return _sentence(result, claim, comparison)


def effort_left(decision: Decision) -> str:
    """A sentence on what would decide an open comparison."""
    if decision.is_held_open_by_brackets:
        return "More rounds would not decide it: the Server rates were not found closely enough."
    if decision.is_held_open_by_failures:
        return "The two are not called equal, because some runs failed."
    until = f"--until {decision.tolerance_percent:g}%"
    if decision.statistics.rounds < 2:
        return f"To decide it, run both together with {until}."
    if decision.rounds_needed is None:
        return f"At this noise, {until} would probably take over {MAX_ROUNDS} rounds."
    rounds = "1 more round" if decision.rounds_needed == 1 else f"{decision.rounds_needed} more rounds"
    return f"About {rounds} of {until} would probably decide it."


def _times(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio < 2 else f"{ratio:.1f}"


def _times_as_long(ratio: Estimate) -> str:
    """Such as `3.1 times as long (2.6 to 3.7)`."""
    claim = f"{_times(ratio.value)} times as long"
    if ratio.low is None or ratio.high is None:
        return claim
    return f"{claim} ({_times(ratio.low)} to {_times(ratio.high)})"


def broken_bound(tail: Tail) -> str | None:
    """A sentence on how often a tail broke its bound, if it did."""
    flat_out = tail.over_the_limit(tail.flat_out_ms)
    idle = tail.over_the_limit(tail.idle_ms)
    if not flat_out and not idle:
        return None
    broke = f"Its {tail_title(tail)} broke the bound of {tail.limit_ms:g} ms"
    return (
        f"{broke} in {flat_out} of {len(tail.flat_out_ms)} repeats, and in {idle or 'none'} with the neighbours idle."
    )


def _plausible_range(result: Result, ratio: Estimate) -> str:
    assert ratio.low is not None and ratio.high is not None
    if result.is_throughput:
        return f"anything from {_change(ratio.low)}% less to {_change(ratio.high)}% more is plausible"
    if result.is_time_to_quality:
        return f"anything from {_change(ratio.low)}% less time to {_change(ratio.high)}% more is plausible"
    return f"anything from {_change(ratio.low)}% lower latency to {_change(ratio.high)}% higher is plausible"


def _difference(result: Result, ratio: Estimate) -> str:
    """Such as `serves 21% more`."""
    change = _change(ratio.value)
    direction = "more" if ratio.value > 1 else "less"
    if result.is_throughput:
        return f"{result.reader.verb} {change}% {direction}"
    if result.is_time_to_quality:
        return f"takes {change}% {direction} time"
    if ratio.value > 1:
        return f"is worse, with {change}% higher latency"
    return f"is better, with {change}% lower latency"


def _interval(ratio: Estimate) -> str:
    """The interval of a clear difference, from its smaller end."""
    if ratio.low is None or ratio.high is None:
        return "with no interval"
    if ratio.value > 1:
        return f"95% interval {_change(ratio.low)} to {_change(ratio.high)}%"
    return f"95% interval {_change(ratio.high)} to {_change(ratio.low)}%"


def _change(ratio: float) -> str:
    """How far a ratio is from 1, in percent. Below 10 it has one decimal."""
    percent = abs(ratio - 1) * 100
    return f"{percent:.0f}" if percent >= 9.95 else f"{percent:.1f}"


def _layout(result: Result) -> str:
    allocation = result.allocation
    if not allocation.is_whole_gpus or result.is_distributed:
        return allocation.layout
    if allocation.gpus == 1:
        return "the whole GPU"
    return f"a set of {allocation.gpus} whole GPUs"


def _name(result: Result) -> str:
    """The scenario, after its layout if that is known."""
    if result.allocation.share is None:
        return result.scenario
    return f"{_layout(result)}{_under_its_policy(result)} ({result.scenario})"


def _under_its_policy(result: Result) -> str:
    """After a space, the vGPU scheduler's policy. The default is named only if the scenario also ran under another."""
    is_told_apart_by_it = SCHEDULER in result.subject.variant
    if result.scheduling is None or (result.scheduling == BEST_EFFORT and not is_told_apart_by_it):
        return ""
    return f" under {result.scheduling}"


def _name_with_point(result: Result) -> str:
    sweep = result.subject.workload.sweep
    return f"{_name(result)} with {_settings(sweep)}" if sweep else _name(result)


def _point_of(baseline: Result, result: Result) -> str:
    """After a space, which point of a swept baseline a result is compared with. Empty if it is no sweep."""
    unmatched = unmatched_settings(result, baseline)
    if unmatched:
        return f" at its best ({_settings(unmatched)})"
    swept = [key for key in baseline.subject.workload.sweep if key not in result.reader.size_keys]
    return f" with the same {' and '.join(swept)}" if swept else ""


def _settings(values: Mapping[str, str]) -> str:
    return ", ".join(f"{key} {value}" for key, value in values.items())


def _baseline_name(baseline: Result, result: Result) -> str:
    allocation = baseline.allocation
    if not allocation.is_unsplit:
        return baseline.scenario
    if allocation.is_mig:
        name = f"the {allocation.first_profile} slice"
    elif allocation.gpus:
        name = _layout(baseline)
    else:
        name = "all cores as one tenant"
    if allocation.platform != result.allocation.platform and allocation.platform.title:
        name += f" on {allocation.platform.title}"
    return f"{name}{_under_its_policy(baseline)} ({baseline.scenario})"
