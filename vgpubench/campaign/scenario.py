"""Measures one inference scenario on tenants that are ready."""

from collections.abc import Iterator, Sequence

from vgpubench.campaign.ledger import assignments, counted_repeats, uncounted
from vgpubench.campaign.recorder import Recorder
from vgpubench.kinds.inference.models.prepared import Source
from vgpubench.kinds.inference.steps.accuracy import Examiner
from vgpubench.kinds.inference.steps.series import Series
from vgpubench.schema.counting import failures


def measure_scenario(recorder: Recorder, sources: Sequence[Source]) -> list[str]:
    """Returns the requested results that have no measurement that counts."""
    context, scenario = recorder.context, recorder.scenario
    for seated in _lineups(recorder, sources):
        point = seated[0].point
        due = [
            mode
            for mode in point.workload.inference_modes
            if counted_repeats(context.history, context.run, scenario, point, mode) < scenario.repeats
        ]
        if due and (series := _series(recorder, seated)):
            for mode in due:
                series.measure(mode)
    return uncounted(context.history, context.run, scenario)


def check_drift(recorder: Recorder, sources: Sequence[Source]) -> list[str]:
    for seated in _lineups(recorder, sources):
        if series := _series(recorder, seated):
            series.check_drift()
    return []


def add_accuracy(recorder: Recorder, sources: Sequence[Source]) -> list[str]:
    """Score what was timed earlier. Returns what could not be scored, or missed its target."""
    problems = []
    for seated in _lineups(recorder, sources):
        for source, examiner in _examiners(recorder, seated).items():
            title = f"{recorder.scenario.name}, {source.point.title}"
            if source.data.metric is None:
                recorder.context.progress.note(f"Skipped {title}: it has no labelled data.")
                continue
            if not (precisions := examiner.timed_precisions()):
                problems.append(f"{title}: the campaign has no timed result of these weights.")
            for precision in precisions:
                if (run := examiner.score(precision)) is None:
                    problems.append(f"{title}: {precision} could not be scored. The report says why.")
                elif failures(run):
                    problems.append(f"{title}: {precision} failed its accuracy check.")
    return problems


def _lineups(recorder: Recorder, sources: Sequence[Source]) -> Iterator[list[Source]]:
    for positions in assignments(recorder.scenario):
        yield [sources[position] for position in positions]


def _examiners(recorder: Recorder, seated: Sequence[Source]) -> dict[Source, Examiner]:
    tenants = recorder.deployment.tenants
    return {source: Examiner(recorder, tenants[seated.index(source)], source) for source in dict.fromkeys(seated)}


def _series(recorder: Recorder, seated: Sequence[Source]) -> Series | None:
    """None if a workload fails its accuracy check, since its speed would mean nothing."""
    prepared = {}
    for source, examiner in _examiners(recorder, seated).items():
        if (precision := examiner.precision()) is None:
            return None
        prepared[source] = source.timed(precision)
    return Series(recorder, [prepared[source] for source in seated])
