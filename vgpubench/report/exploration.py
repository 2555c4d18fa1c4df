"""An exploration's recommendation as text, and as JSON."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from vgpubench.analysis.comparison import Comparison
from vgpubench.analysis.exploring.prediction import WIDE_BRACKET
from vgpubench.analysis.exploring.recommendation import Finalist, Recommendation
from vgpubench.report import wording
from vgpubench.report.blocks import Table
from vgpubench.report.figures import MISSING, number, rounded
from vgpubench.report.instructions import add_instructions
from vgpubench.report.plain_text import PlainText
from vgpubench.report.recommendations.recommendation import certainty_of
from vgpubench.report.wording import sentence
from vgpubench.schema.instructions import Instruction
from vgpubench.wording import listed

_MOST_LISTED = 5
_WIDEST_INTERVAL = 10
"""One whose upper end is more times its lower end than this says nothing, so a sentence leaves it out."""


@dataclass(frozen=True)
class Answer:
    """All that `explore` prints."""

    recommendation: Recommendation
    hardware: str
    """Such as `the A100 80 GB (bare-metal)`."""
    left_out: Sequence[str]
    """A sentence for each thing that the lab or the model did not allow, or that failed."""
    instructions: Sequence[Instruction]
    scenario_file: str
    report_file: str


def answer_text(answer: Answer) -> str:
    """The answer for a reader."""
    recommendation = answer.recommendation
    best = recommendation.best
    subject = best.result.subject
    text = PlainText()
    text.add_line(f"{subject.workload.title}, {subject.mode_title}, on {answer.hardware}")
    text.add_line(f"Recommended: {best.candidate.title}, with {wording.headline(best.result)}.")
    for line in verdict_sentences(recommendation):
        text.add_line(line)
    text.add_line()
    text.add_table(_finalists_table(recommendation))
    text.add_table(_predictions_table(recommendation))
    text.add_table(_tenants_table(best))
    for note in answer_notes(answer):
        text.add_line(note)
    text.add_line()
    add_instructions(text, answer.instructions)
    text.add_line(f"Scenario: {answer.scenario_file}")
    text.add_line(f"Report: {answer.report_file}")
    return str(text)


def answer_json(answer: Answer) -> str:
    """The same for programs."""
    recommendation = answer.recommendation
    predicted = []
    for candidate, value in recommendation.predicted_only.items():
        predicted.append({"layout": candidate.title, "predicted": value})
    document = {
        "hardware": answer.hardware,
        "unit": recommendation.best.result.unit,
        "baseline": recommendation.baseline.candidate.title,
        "recommended": _finalist_keys(recommendation.best),
        "verdict": verdict_sentences(recommendation),
        "measured": [_finalist_keys(finalist) for finalist in recommendation.finalists],
        "predicted_only": predicted,
        "worst_prediction_error": recommendation.worst_prediction_error,
        "notes": answer_notes(answer),
        "instructions": [instruction.model_dump() for instruction in answer.instructions],
        "scenario_file": answer.scenario_file,
        "report_file": answer.report_file,
    }
    return json.dumps(document, indent=1, ensure_ascii=False) + "\n"


def verdict_sentences(recommendation: Recommendation) -> list[str]:
    """The gain, and then all that is in doubt."""
    sentences = []
    if recommendation.best is not recommendation.baseline:
        sentences.append(_gain_sentence(recommendation.best, _baseline_name(recommendation)))
    elif len(recommendation.finalists) == 1:
        sentences.append("Nothing else was measured beside it.")
    else:
        sentences.append(f"No way of sharing was found to beat {_baseline_name(recommendation)}.")

    rivals = [finalist for finalist in recommendation.finalists if finalist.may_be_better]
    if rivals:
        sentences.append(f"Not ruled out: {listed(map(_with_its_doubt, rivals), _MOST_LISTED)}.")
    unmeasured = [candidate.title for candidate in recommendation.within_the_error]
    if unmeasured:
        sentences.append(f"Within the prediction's error of it, and in no round: {listed(unmeasured, _MOST_LISTED)}.")
    if rivals or unmeasured or recommendation.not_screened:
        sentences.append("`explore --resume --budget TIME` measures on, as long as more rounds could tell more.")
    return sentences


def answer_notes(answer: Answer) -> list[str]:
    """The prediction's error, what was left out, the caveats and the labels."""
    recommendation = answer.recommendation
    notes = []
    notes += _server_notes(recommendation)
    if recommendation.worst_prediction_error is not None:
        notes.append(
            f"The prediction was off by up to {recommendation.worst_prediction_error:.1%}. "
            "It comes from the screening, which enters no ratio."
        )
    tenant = recommendation.best.result.allocation.tenants[0]
    if tenant.cores and tenant.memory_gb:
        notes.append(f"Each tenant was measured with {tenant.cores} vCPUs and {tenant.memory_gb} GB of RAM.")
    for part, reason in recommendation.ruled_out.items():
        notes.append(f"Left out {part}: {reason}.")
    notes += answer.left_out
    if recommendation.not_screened:
        titles = [candidate.title for candidate in recommendation.not_screened]
        notes.append(
            f"Neither measured nor predicted, for lack of time or after a failure: {listed(titles, 2 * _MOST_LISTED)}."
        )
    for finalist in (recommendation.best, recommendation.baseline):
        notes += [f"Note: {finalist.candidate.title}: {note}" for note in finalist.result.evidence.notes]
    if recommendation.best.result.evidence.label:
        notes.append(sentence(recommendation.best.result.evidence.label))
    return list(dict.fromkeys(notes))


def _server_notes(recommendation: Recommendation) -> list[str]:
    """The tails that the recommended layout had, and how far the searches for the Server rates can be trusted."""
    notes = []
    latest = recommendation.best.result.evidence.latest
    if latest.mode == "server":
        for bounds in zip(*(job.bounds for job in latest.jobs), strict=False):
            worst = max(bounds, key=lambda bound: bound.measured_ms or 0)
            notes.append(
                f"In the last round, its worst tenant's p{worst.percentile:g} {worst.name} was "
                f"{rounded(worst.measured_ms)} ms. The bound is {number(worst.limit_ms)} ms."
            )
        notes.append(_search_note(recommendation.baseline))
    for finalist in recommendation.finalists:
        bracket = finalist.result.summary.repeat_values.bracket
        if bracket > WIDE_BRACKET:
            highest = f"{rounded(finalist.throughput * bracket)} {finalist.result.unit}"
            notes.append(f"The rate of {finalist.candidate.title} was found only roughly, and may be up to {highest}.")
    return notes


def _search_note(baseline: Finalist) -> str:
    """The baseline's rate is searched for twice, in the screening and in the rounds, which shows how searches vary."""
    note = "Each layout's rate comes from one search, and the interval leaves out how much another would differ."
    if baseline.prediction_error is None:
        return note
    difference = abs(baseline.prediction_error)
    return f"{note} The baseline's two searches differ by {difference:.1%}, so do not rely on a gain of that size."


def _baseline_name(recommendation: Recommendation) -> str:
    allocation = recommendation.baseline.result.allocation
    if allocation.is_mig:
        return f"one {allocation.first_profile} slice"
    return "the whole GPU" if allocation.gpus else "one tenant on all the cores"


def _gain_sentence(best: Finalist, baseline: str) -> str:
    comparison = best.against_baseline
    ratio = comparison.ratio
    if ratio is None or comparison.decision is None:
        return f"Its gain over {baseline} cannot be given: {comparison.obstacle}."
    gain = f"It gives {ratio.value - 1:+.1%} against {baseline}"
    if ratio.low is None or ratio.high is None:
        return f"{gain}, in one round, which gives no interval."
    statistics = comparison.decision.statistics
    if comparison.decision.outcome == "open" and ratio.high > _WIDEST_INTERVAL * ratio.low:
        return f"{gain}, but the rounds so far cannot tell that from noise."
    basis = f"over {statistics.rounds} paired rounds" if statistics.rounds else "unpaired, so time may explain it"
    if statistics.cards_may_explain_it:
        basis += ", on different cards, which may explain it"
    meanings = {"open": "no clear difference", "equal": wording.decision(comparison)}
    how_sure = "likely" if certainty_of(best.result, comparison) == "likely" else "clearly"
    meaning = meanings.get(comparison.decision.outcome, f"{how_sure} {comparison.decision.outcome}")
    return f"{gain} ({ratio.low - 1:+.1%} to {ratio.high - 1:+.1%}, {basis}): {meaning}."


def _with_its_doubt(rival: Finalist) -> str:
    ratio = rival.against_best.ratio
    if ratio is None or ratio.high is None:
        return f"{rival.candidate.title} (no interval)"
    if ratio.low is not None and ratio.high > _WIDEST_INTERVAL * ratio.low:
        return f"{rival.candidate.title} (too little is known)"
    return f"{rival.candidate.title} (up to {ratio.high - 1:.1%} better)"


def _finalists_table(recommendation: Recommendation) -> Table:
    rows = []
    for finalist in recommendation.finalists:
        error = finalist.prediction_error
        row = (
            finalist.candidate.title,
            str(finalist.rounds),
            wording.headline(finalist.result),
            wording.ratio(finalist.result, finalist.against_baseline),
            "recommended" if finalist is recommendation.best else wording.decision(finalist.against_best),
            rounded(finalist.predicted),
            MISSING if error is None else f"{error:+.1%}",
        )
        rows.append(row)
    headings = ("Measured", "Rounds", "Throughput", "Ratio (95%)", "Against the best", "Predicted", "Error")
    return Table(headings, rows, text_columns=1)


def _predictions_table(recommendation: Recommendation) -> Table:
    """The highest predictions, and all that come from a screening of the candidate itself."""
    rows = []
    for position, (candidate, value) in enumerate(recommendation.predicted_only.items()):
        if position < _MOST_LISTED or not candidate.is_mig:
            rows.append((candidate.title, rounded(value)))
    others = len(recommendation.predicted_only) - len(rows)
    if others:
        rows.append((f"{others} more layouts", "less"))
    return Table(("In no round", "Predicted"), rows, text_columns=1)


def _tenants_table(best: Finalist) -> Table:
    rows = []
    for tenant in best.result.summary.per_tenant:
        rows.append((tenant.name, tenant.profile, tenant.serving or MISSING, rounded(tenant.value)))
    headings = ("Tenant", "Profile", "Serving", best.result.unit or "")
    return Table(headings, rows, text_columns=3).without_empty_columns()


def _finalist_keys(finalist: Finalist) -> dict[str, object]:
    ratio = finalist.against_baseline.ratio
    return {
        "layout": finalist.candidate.title,
        "scenario": finalist.candidate.name,
        "profiles": finalist.candidate.profiles,
        "sharing": finalist.candidate.sharing,
        "rounds": finalist.rounds,
        "value": finalist.throughput,
        "ratio": ratio and ratio.value,
        "ratio_low": ratio and ratio.low,
        "ratio_high": ratio and ratio.high,
        "decision": _outcome(finalist.against_baseline),
        "against_recommended": _outcome(finalist.against_best),
        "predicted": finalist.predicted,
        "prediction_error": finalist.prediction_error,
    }


def _outcome(comparison: Comparison) -> str | None:
    return comparison.decision.outcome if comparison.decision else None
