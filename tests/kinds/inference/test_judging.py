import pytest

from vgpubench.kinds.common.loadgen_logs import loadgen_checks
from vgpubench.kinds.common.serving.ceiling import harness_check
from vgpubench.schema.loadgen import LoadGenResult
from vgpubench.schema.records import Metric


@pytest.mark.parametrize(
    ("better", "value", "ceiling", "outcome"),
    [
        ("higher", 70, 100, "pass"),
        ("higher", 71, 100, "warn"),
        ("higher", 5, 0, "warn"),
        ("higher", 5, None, "unverified"),
        ("lower", 10, 7, "pass"),
        ("lower", 10, 7.1, "warn"),
    ],
)
def test_a_result_above_70_percent_of_the_ceiling_is_harness_bound(better, value, ceiling, outcome):
    assert harness_check(Metric(name="", unit="", better=better, value=value), ceiling).outcome == outcome


def test_a_valid_run_with_a_logged_error_fails_its_checks():
    checks = loadgen_checks(LoadGenResult(valid=True, errors=("clock drift",)))

    assert [check.outcome for check in checks] == ["pass", "fail"]
