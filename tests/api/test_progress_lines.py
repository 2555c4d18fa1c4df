"""What a run prints where there is no terminal."""

import json
import re
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

import vgpubench
from tests.support import product
from tests.support.made_up import MadeUpLab, install, scenarios
from vgpubench.api.skipping import Skipped
from vgpubench.campaign.tracker import Tracker
from vgpubench.errors import InputError, VgpubenchError
from vgpubench.kinds.inference.kind import InferenceKind
from vgpubench.kinds.reader import three_digits
from vgpubench.platforms.local.platform import LocalPlatform

DATE_AND_TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d "


@pytest.fixture
def lab(monkeypatch):
    monkeypatch.setattr("vgpubench.api.study.write_report", lambda *_: None)
    monkeypatch.setattr(Tracker, "_until_next_end_s", lambda _: 60)  # no turn is late, however slow this machine is
    return install(MadeUpLab(), monkeypatch)


def test_each_step_takes_one_dated_line_with_three_digits(lab, capsys):
    lab.value = lambda name: 123.456

    vgpubench.run(scenarios("whole", "same"), repeats=2, progress=True)

    log = capsys.readouterr().err
    steps = [line for line in log.splitlines() if "bert" in line]
    assert len(steps) == len(lab.measured) == 4
    assert all(re.fullmatch(DATE_AND_TIME + "(whole|same), bert, : 123 samples/s", line) for line in steps)
    assert len(re.findall(r"begins its turn\. About \d+ (?:s|min) left, by estimate\.", log)) == 4
    assert "Round 2 of 2" in log


@pytest.mark.parametrize(
    ("budget", "outlook"), [(None, "plus any rounds that --until adds."), ("10h", "h if rounds are added.")]
)
def test_the_time_left_says_that_until_may_add_rounds(lab, capsys, budget, outlook):
    vgpubench.run(scenarios("whole"), repeats=1, until="5%", budget=budget, progress=True)

    assert outlook in capsys.readouterr().err


@pytest.mark.parametrize(
    ("error", "ending"), [(KeyboardInterrupt(), "interrupted"), (VgpubenchError("no disk"), "ended by an error")]
)
def test_a_step_that_leaves_no_record_is_named(lab, capsys, error, ending):
    def fail(name):
        raise error

    lab.value = fail

    with suppress(KeyboardInterrupt):
        vgpubench.run(scenarios("whole"), progress=True)

    assert f"whole, bert, : {ending}\n" in capsys.readouterr().err


def test_skipped_scenarios_take_one_line_and_the_dry_run_names_each(lab, monkeypatch):
    monkeypatch.setattr("vgpubench.cli.runs._print_results", lambda _: None)
    monkeypatch.setattr(InferenceKind, "check", lambda *_: [])
    Path("scenarios").mkdir()
    Path("scenarios/whole.yaml").write_text(json.dumps(scenarios("whole", repeats=1)[0]))
    for name in ("scenario1", "scenario7", "training-local"):
        shutil.copy(product.ROOT / f"scenarios/{name}.yaml", "scenarios")

    ran = product.vgpubench("run", "--all").stderr
    planned = product.vgpubench("run", "--all", "--dry-run").stderr

    assert [line for line in ran.splitlines() if "Skipped" in line] == [
        "Skipped 3 scenarios: the lab has no `vsphere` (2); only with --training (training-local). "
        "--dry-run lists them."
    ]
    assert planned.splitlines() == [
        "Skipped training-local: only with --training.",
        "Skipped scenario1, scenario7: the lab has no `vsphere`.",
    ]


def test_where_nothing_can_run_the_error_gives_every_reason(lab, monkeypatch):
    monkeypatch.setattr(LocalPlatform, "obstacle", lambda *_: "it is switched off")

    with pytest.raises(VgpubenchError, match=r"(?s)local-cpu-whole.*: it is switched off\..*can host none"):
        vgpubench.run()


def test_a_terminal_gets_the_commonest_reasons_briefly_and_a_log_gets_all_whole():
    skipped = Skipped()
    long_reason = "the host does not offer this profile, " + "and more " * 10 + "so run the mend"
    for name in ("a", "b"):
        skipped.add_problem(name, InputError(f"{name}, bert: {long_reason}."))
    for number in range(6):
        skipped.add(f"s{number}", f"reason {number}")

    (brief,) = skipped.in_one_line(briefly=True)
    (whole,) = skipped.in_one_line(briefly=False)

    assert brief.startswith("Skipped 8 scenarios: for bert, the host does not offer this profile, and more ... (2); ")
    assert brief.endswith("reason 2 (s2); other reasons (3). --dry-run lists them.")
    assert f"{long_reason} (2)" in whole
    assert "reason 5 (s5)" in whole
    assert Skipped().in_one_line(briefly=True) == []


@pytest.mark.parametrize(
    ("value", "shown"),
    [(0, "0"), (0.00001234, "0.0000123"), (45.678, "45.7"), (999.7, "1000"), (1284.2, "1280"), (31249.9, "31,200")],
)
def test_figures_have_three_digits_and_no_exponent(value, shown):
    assert three_digits(value) == shown
