"""Whole runs on several cards. Only the places and their tenants are made up."""

import re
import signal
import threading
from collections import Counter
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import vgpubench
from tests.support import product
from tests.support.made_up import MadeUpLab, MadeUpPlan, install, rows_by_name, scenarios
from tests.support.records import measurement
from vgpubench.errors import InputError, VgpubenchError
from vgpubench.hosts.places import ALL_OF_IT, Place
from vgpubench.hosts.tenants import Deployment, ReadyTenant, Unreachable
from vgpubench.interrupts import pause
from vgpubench.kinds.step import EndedJob
from vgpubench.platforms.local.platform import LocalPlatform
from vgpubench.progress import Progress
from vgpubench.schema.base import Check
from vgpubench.schema.jobs import JobOutcome
from vgpubench.schema.records import Tenant

NAMES = ("whole", "same", "better")
PATIENCE_S = 60
_lane = threading.local()


class LabOfCards(MadeUpLab):
    """Three hosts with a card each. The cards differ by more than the scenarios do."""

    def __init__(self):
        super().__init__()
        self.levels["better"] = 105
        self.speeds = {"a": 1, "b": 1.08, "c": 0.95}
        self.value = lambda name: self.levels[name] * self.speeds[_lane.card] * self._noise(name)
        self.while_measuring = lambda name, card: None
        self.while_releasing = lambda card: None
        self.has_guests = False
        self.lost = set()
        self.in_use = []
        self.most_in_use = 0

    def _noise(self, name):
        """It depends on no order in which lanes happen to run."""
        return 1 + 0.002 * ((3 * self.measured.count(name) ** 2 + len(name)) % 5)


@pytest.fixture
def lab(monkeypatch):
    lab = install(LabOfCards(), monkeypatch)

    def places(self, scenarios, parallel):
        named = [Place(name=card, host=card, holds={card: ALL_OF_IT}, has_guests=lab.has_guests) for card in lab.speeds]
        anywhere = Place(holds=dict.fromkeys(lab.speeds, ALL_OF_IT))
        return {scenario.name: [*named, anywhere] for scenario in scenarios}

    @contextmanager
    def deploy_at(self, scenario, software, place):
        if place.name in lab.lost:
            raise Unreachable(f"{place.name} does not answer.")
        lab.before_deploying(scenario.name, place.name)
        assert place.name not in lab.in_use
        lab.in_use.append(place.name)
        lab.most_in_use = max(lab.most_in_use, len(lab.in_use))
        tenant = Tenant(name="tenant1", profile="cpu", host=place.host, cores=2, share=1)
        try:
            yield Deployment((ReadyTenant(tenant, link=scenario.name, on_gpu=False),), "cpu")
        finally:
            lab.in_use.remove(place.name)
            lab.while_releasing(place.name)

    def deploy(self, scenario, software):
        raise VgpubenchError("no machine will have it")

    def barrier(tenants):
        card = tenants[0].info.place

        def run(tenants, jobs, folder, update):
            _lane.card = card
            (folder / "log").write_text(card)
            lab.while_measuring(tenants[0].link, card)
            return [EndedJob("tenant1", None, JobOutcome(), None, folder)]

        def restart_lost_agents():
            if card in lab.lost:
                raise Unreachable(f"{card} does not answer.")

        return nullcontext(SimpleNamespace(run=run, restart_lost_agents=restart_lost_agents))

    lab.before_deploying = lambda name, card: None
    monkeypatch.setattr(LocalPlatform, "places", places)
    monkeypatch.setattr(LocalPlatform, "deploy_at", deploy_at)
    monkeypatch.setattr(LocalPlatform, "deploy", deploy)
    monkeypatch.setattr("vgpubench.api.turns.Barrier", barrier)
    monkeypatch.setattr("vgpubench.api.study.write_report", lambda *_: None)
    return lab


def cards_of(name):
    return [each.place for each in product.counted("result") if each.scenario.name == name]


def let_whole_begin_first(lab):
    """The scenarios have one layout, so the baseline is whichever begins first. Lanes would leave that to chance."""
    has_begun = threading.Event()
    while_measuring = lab.while_measuring

    def note_beginning(name, card):
        has_begun.set()
        while_measuring(name, card)

    lab.while_measuring = note_beginning
    lab.before_deploying = lambda name, card: name == "whole" or has_begun.wait(PATIENCE_S)


def test_scenarios_run_at_once_on_rotating_cards_and_the_verdicts_allow_for_the_cards(lab):
    together = threading.Barrier(3, timeout=PATIENCE_S)
    lab.while_measuring = lambda name, card: together.wait()
    let_whole_begin_first(lab)

    campaign = vgpubench.run(scenarios(*NAMES), repeats=4)

    rows = rows_by_name(campaign)
    assert len(campaign.rows) == 3
    assert (rows["same"].decision, rows["better"].decision) == ("equal", "better")
    assert all(sorted(cards_of(name)[:3]) == ["a", "b", "c"] for name in NAMES)
    records = product.measurements()
    assert [int(record.id[:6]) for record in records] == list(range(1, 13))
    logs = [(campaign.folder / "measurements" / record.id / "log").read_text() for record in records]
    assert logs == [record.place for record in records]
    assert lab.in_use == []


def test_parallel_limits_the_lanes_also_when_the_run_is_resumed(lab):
    vgpubench.run(scenarios(*NAMES), repeats=1, parallel=2)
    vgpubench.run(resume=True, repeats=2)

    assert lab.most_in_use <= 2
    assert all(sorted(cards_of(name)) == ["a", "b"] for name in NAMES)


def test_no_lanes_at_all_are_refused(lab):
    with pytest.raises(InputError, match="--parallel"):
        vgpubench.run(scenarios(*NAMES), parallel=0)


def test_a_lost_host_costs_only_the_measurement_that_it_was_making(lab, monkeypatch, capsys):
    def lose_b_in_the_second_round(name, card):
        if card == "b" and name in lab.measured:
            lab.lost.add("b")

    def judge(step, ended):
        name = step.state.scenario.name
        answered = Check.that("completed", _lane.card not in lab.lost, "the tenant was lost")
        lab.measured.append(name)
        return measurement(name, [lab.value(name)], checks=[answered]).jobs

    lab.while_measuring = lose_b_in_the_second_round
    monkeypatch.setattr("tests.support.made_up.MadeUpStep.judge", judge)

    campaign = vgpubench.run(scenarios(*NAMES), progress=True)

    assert campaign.problems == ()
    assert [(row.repeats, row.paired_rounds or 3) for row in campaign.rows] == [(3, 3)] * 3
    assert len(campaign.analysis.not_counted) == 1
    assert capsys.readouterr().err.count("b is lost") == 1


def test_a_card_that_refuses_a_scenario_is_passed_over_and_a_scenario_that_all_refuse_fails_alone(lab):
    def refuse(name, card):
        if name == "same" or card == "a":
            raise VgpubenchError("The GPU is in use.")

    lab.before_deploying = refuse

    campaign = vgpubench.run(scenarios(*NAMES))

    assert campaign.problems == ("same: no machine will have it",)
    assert Counter(lab.measured) == {"whole": 3, "better": 3}


def test_one_guest_that_does_not_answer_costs_its_host_no_other_turn(lab, capsys):
    def hang_once(name, card):
        if (name, card) == ("whole", "a"):
            raise Unreachable("Its VM does not answer.")

    lab.has_guests = True
    lab.before_deploying = hang_once

    campaign = vgpubench.run(scenarios(*NAMES), progress=True)

    assert campaign.problems == ()
    assert "a" in cards_of("same") + cards_of("better")
    assert "is lost" not in capsys.readouterr().err


def test_lanes_that_end_together_share_one_report(lab, monkeypatch):
    reports = []
    monkeypatch.setattr("vgpubench.api.study.write_report", lambda analysis, _: reports.append(analysis))
    monkeypatch.setattr("vgpubench.api.side_by_side._REPORT_DELAY_S", 3600)

    campaign = vgpubench.run(scenarios(*NAMES), repeats=2)

    assert reports == [campaign.analysis]
    assert [row.repeats for row in campaign.rows] == [2] * 3


def test_a_finished_turn_is_reported_while_other_lanes_go_on(lab, monkeypatch):
    was_reported = threading.Event()
    seen = []
    monkeypatch.setattr("vgpubench.api.study.write_report", lambda *_: was_reported.set())
    monkeypatch.setattr("vgpubench.api.side_by_side._REPORT_DELAY_S", 0.1)
    lab.while_measuring = lambda name, card: name == "whole" or seen.append(was_reported.wait(PATIENCE_S))

    vgpubench.run(scenarios(*NAMES), repeats=1)

    assert seen == [True, True]


def test_the_last_rounds_tenants_are_released_in_all_lanes_at_once(lab):
    together = threading.Barrier(3, timeout=PATIENCE_S)
    lab.while_releasing = lambda card: together.wait()

    campaign = vgpubench.run(scenarios(*NAMES), repeats=1)

    assert (campaign.problems, lab.in_use) == ((), [])


@pytest.fixture
def ctrl_c():
    """A shell makes its background jobs ignore the signal."""
    usual_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    signal.signal(signal.SIGINT, usual_handler)


def test_status_shows_every_lane_and_ctrl_c_ends_them_all(lab, ctrl_c):
    together = threading.Barrier(3, timeout=PATIENCE_S)

    def measure_until_interrupted(name, card):
        if name in lab.measured:
            if together.wait() == 0:
                ctrl_c()
            pause(PATIENCE_S)

    lab.while_measuring = measure_until_interrupted
    with pytest.raises(KeyboardInterrupt):
        vgpubench.run(scenarios(*NAMES), results="results/three")
    left_in_use = list(lab.in_use)
    kept = list(Path("results/three/measurements").iterdir())
    status = product.vgpubench("status", "--results", "results/three").stdout
    lab.while_measuring = lambda name, card: None

    vgpubench.run(resume=True, results="results/three")

    assert (left_in_use, len(kept)) == ([], 3)
    assert "stopped at turn 6 of 9. `vgpubench run --resume --results results/three` goes on." in status
    assert all(f"\n  [{card}] " in status for card in "abc")
    assert all(sorted(cards_of(name)) == ["a", "b", "c"] for name in NAMES)


def test_the_live_view_has_a_row_for_each_lane(lab, monkeypatch, capsys):
    for name, value in {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "80", "LINES": "24"}.items():
        monkeypatch.setenv(name, value)
    together = threading.Barrier(3, timeout=PATIENCE_S)
    progress = Progress()

    def redraw_while_all_measure(name, card):
        if together.wait() == 0:
            progress._display._redraw()
        together.wait()

    lab.while_measuring = redraw_while_all_measure
    monkeypatch.setattr("vgpubench.api.run.Progress", lambda quiet: progress)

    vgpubench.run(scenarios(*NAMES), repeats=2, progress=True)

    shown = capsys.readouterr().err
    rows = re.findall(r"(?m)^([abc]) +(whole|same|better) +2 of 2 +bert", shown)
    assert {card for card, _ in rows} == set("abc")
    assert {name for _, name in rows} == set(NAMES)
    assert "begins its turn" not in shown


def test_ctrl_c_says_that_it_waits_for_a_lane_that_is_slow_to_stop(lab, ctrl_c, monkeypatch):
    together = threading.Barrier(3, timeout=PATIENCE_S)
    was_said = threading.Event()
    stopped = []

    def release_slowly(card):
        if together.wait() == 0:
            ctrl_c()
        stopped.append(was_said.wait(PATIENCE_S))

    lab.while_releasing = release_slowly
    monkeypatch.setattr("vgpubench.api.side_by_side._QUICK_STOP_S", 0)
    monkeypatch.setattr(Progress, "note", lambda _, message: "lanes to stop" in message and was_said.set())

    with pytest.raises(KeyboardInterrupt):
        vgpubench.run(scenarios(*NAMES), repeats=1)

    assert stopped == [True] * 3


def test_a_crash_in_one_lane_ends_the_others(lab):
    together = threading.Barrier(3, timeout=PATIENCE_S)

    def crash(name, card):
        together.wait()
        if name == "same":
            raise ZeroDivisionError
        pause(PATIENCE_S)

    lab.while_measuring = crash

    with pytest.raises(ZeroDivisionError):
        vgpubench.run(scenarios(*NAMES))
    assert (lab.in_use, lab.measured) == ([], [])


def test_the_budget_has_room_for_a_round_whose_turns_would_not_fit_one_after_another(lab, monkeypatch):
    monkeypatch.setattr("vgpubench.api.until.OpenComparisons.measuring_s", lambda *_: 3000)
    let_whole_begin_first(lab)

    campaign = vgpubench.run(scenarios(*NAMES), repeats=1, until="3%", budget="1h")

    assert {row.decision for row in campaign.rows} == {None, "equal", "better"}


def test_one_lane_at_a_time_works_on_a_search_that_scenarios_share(lab, monkeypatch):
    next_repeat = MadeUpPlan.next_step

    def tune_first(plan, state):
        step = next_repeat(plan, state)
        if step is not None and len(state.history.with_purpose("tuning")) < 4:
            return replace(step, purpose="tuning", search="one profile")
        return step

    monkeypatch.setattr(MadeUpPlan, "next_step", tune_first)
    lab.while_measuring = lambda name, card: pause(0.02)

    vgpubench.run(scenarios(*NAMES), repeats=1)

    trials = product.measurements(purpose="tuning")
    assert (len(trials), len({trial.place for trial in trials})) == (4, 1)
    assert len(product.counted("result")) == 3


def test_the_searches_that_a_mixed_scenario_needs_are_made_at_the_same_time(lab, monkeypatch):
    """The estimate of a round counts on that."""
    needs = {"whole": ["small"], "same": ["large"], "better": ["small", "large"]}
    next_repeat = MadeUpPlan.next_step
    together = threading.Barrier(2, timeout=PATIENCE_S)
    is_searching = {}

    def tune_first(plan, state):
        name = state.scenario.name
        step = next_repeat(plan, state)
        tuned = {trial.measurement.series for trial in state.history.with_purpose("tuning")}
        untuned = [search for search in needs[name] if search not in tuned]
        is_searching[name] = bool(untuned)
        return replace(step, purpose="tuning", search=untuned[0], series=untuned[0]) if untuned else step

    monkeypatch.setattr(MadeUpPlan, "next_step", tune_first)
    lab.while_measuring = lambda name, card: is_searching[name] and together.wait()

    vgpubench.run(scenarios(*NAMES), repeats=1)

    assert sorted(trial.series for trial in product.measurements(purpose="tuning")) == ["large", "small"]


def test_a_killed_runs_drafts_are_removed_by_the_next(lab):
    draft = Path("one/measurements/.draft-0123")
    draft.mkdir(parents=True)

    vgpubench.run(scenarios("whole"), repeats=1, results="one")

    assert not draft.exists()
