"""Gives every seat the best serving settings that its profile's search found."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from vgpubench._version import __version__
from vgpubench.cache import cached, is_cached
from vgpubench.campaign.recorder import Recorder, Step, lasting
from vgpubench.kinds.inference.details import Trial, Tuning
from vgpubench.kinds.inference.runner.job import Serving
from vgpubench.kinds.inference.steps.jobs import Seat
from vgpubench.kinds.inference.steps.serving_search import ServingSearch, best
from vgpubench.kinds.inference.steps.timing import MAX_FAULTS, time_inference
from vgpubench.schema.base import fingerprint
from vgpubench.schema.counting import is_sound, ran_out_of_memory
from vgpubench.schema.loadgen import Mode
from vgpubench.schema.records import Measurement

_FILE = "tuning.json"
_MAX_BATCH_SIZE = 2048
_MAX_GPU_INSTANCES = 8
_SERVER_LOAD = 0.75
"""Server trials are sent this part of the best Offline rate."""


def peers_of(seats: Sequence[Seat], position: int) -> list[int]:
    """The positions of the seats with this one's profile and workload."""
    kinds = [(seat.tenant.info.profile, seat.workload.info) for seat in seats]
    return [other for other, kind in enumerate(kinds) if kind == kinds[position]]


def tuned(recorder: Recorder, series: str, seats: Sequence[Seat], mode: Mode) -> list[Seat] | None:
    """None if a search failed. For Server, `seats` are those tuned for Offline."""
    result = list(seats)
    for peers in dict.fromkeys(tuple(peers_of(seats, position)) for position in range(len(seats))):
        if not seats[0].rules.tuning_trials or len(seats[peers[0]].workload.fixed_serving) == len(Serving.model_fields):
            continue
        # A MIG slice has its own hardware, so one stands for its peers. Other tenants contend.
        alone = recorder.scenario.profiles[peers[0]].kind == "mig"
        tuning = _Search(recorder, series, [seats[peer] for peer in (peers[:1] if alone else peers)], mode).run()
        if tuning is None or (winner := best(tuning.trials)) is None:
            return None
        for peer in peers:
            result[peer] = replace(seats[peer], serving=winner.serving, tuning=tuning)
    return result


class _Search:
    def __init__(self, recorder: Recorder, series: str, seats: Sequence[Seat], mode: Mode) -> None:
        first = seats[0]
        tenant, workload = first.tenant, first.workload
        self._recorder, self._series, self._seats, self._mode = recorder, series, seats, mode
        device = lasting(tenant.info) | {"name": None, "share": None} | ({"host": None} if tenant.info.device else {})
        self._key = fingerprint(
            *(__version__, recorder.scenario.platform, device, workload.provider, tenant.engines, len(seats)),
            *([folder.name for folder in workload.folders], workload.rules, workload.fixed_serving, mode, first.rules),
            *(["with CUDA graphs"] if workload.cuda_graphs else []),
        )
        self._search = ServingSearch(
            start=first.serving,
            fixed=workload.fixed_serving,
            max_batch_size=min(workload.facts.largest_batch or _MAX_BATCH_SIZE, _MAX_BATCH_SIZE),
            max_instances=_MAX_GPU_INSTANCES if workload.on_gpu else tenant.info.cores or 1,
            budget=first.rules.tuning_trials,
        )

    def run(self) -> Tuning | None:
        """The campaign's own outcome comes before the cache's, so that its repeats stay alike."""
        own = [(m, run.tuning) for m in self._recorder.context.history for job in m.jobs if (run := job.inference)]
        own = [(m, tuning) for m, tuning in own if tuning and tuning.key == self._key]
        if finished := next((tuning for _, tuning in own if tuning and tuning.trials), None):
            return finished
        trials = [trial for m in {m.id: m for m, _ in own}.values() if (trial := self._as_trial(m))]
        if not trials and (folder := is_cached("tuning", self._key)):
            return Tuning.model_validate_json((folder / _FILE).read_bytes())
        faults = 0
        while (serving := self._search.next(trials)) is not None:
            if trial := self._as_trial(self._try(serving, len(trials) + 1)):
                trials.append(trial)
            elif (faults := faults + 1) >= MAX_FAULTS:
                return None
        tuning = Tuning(key=self._key, trials=tuple(trials))

        if best(trials):
            text = tuning.model_dump_json()
            cached("tuning", self._key, lambda folder: (folder / _FILE).write_text(text, encoding="utf-8"))
        return tuning

    def _try(self, serving: Serving, number: int) -> Measurement:
        first = self._seats[0]
        traffic = first.calibration()
        if self._mode == "server":
            offline = best(first.tuning.trials) if first.tuning else None
            assert offline and offline.score
            traffic = first.probe(offline.score * _SERVER_LOAD)
        seats = [replace(seat, serving=serving, tuning=Tuning(key=self._key)) for seat in self._seats]
        title = f"{self._mode}, tuning {first.tenant.info.profile}, {number} of {self._search.budget} ({serving})"
        step = Step(self._series, first.workload.info.title, "tuning", self._mode, title)
        return time_inference(self._recorder, step, seats, [traffic] * len(seats))

    def _as_trial(self, measurement: Measurement) -> Trial | None:
        """None if it went wrong for a reason that says nothing of the settings."""
        runs = [job.inference for job in measurement.jobs if job.inference]
        assert runs[0].serving is not None
        if not is_sound(measurement):
            return Trial(serving=runs[0].serving, score=None) if ran_out_of_memory(measurement) else None
        if self._mode == "offline":
            return Trial(serving=runs[0].serving, score=fmean(j.metric.value for j in measurement.jobs if j.metric))
        percentile = f"p{self._seats[0].rules.percentile:g}"
        tail_ms = max(run.loadgen.latency_ms[percentile] for run in runs if run.loadgen)
        return Trial(serving=runs[0].serving, score=1 / tail_ms)
