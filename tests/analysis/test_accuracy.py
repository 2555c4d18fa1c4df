"""Which accuracy run speaks for a timed result."""

from tests.support.records import analyse, measurement
from vgpubench.kinds.inference.steps.accuracy import accuracy_checks
from vgpubench.schema.records import Accuracy


def record(dataset, precision="fp16", percent=None, fp32_percent=90):
    made = measurement("whole", [100], purpose="accuracy" if percent else "result")
    workload = {"dataset": dataset, "sweep": {"dataset": dataset}, "precision": precision}
    changes = {"workload": made.jobs[0].workload.model_copy(update=workload)}
    if percent:
        score = Accuracy(metric="F1", percent=percent, fp32_percent=fp32_percent)
        changes |= {"accuracy": score, "checks": tuple(accuracy_checks(score, precision, 99))}
    return made.model_copy(update={"jobs": (made.jobs[0].model_copy(update=changes),)})


def test_each_swept_data_set_has_its_own_score_and_only_the_one_that_missed_is_void():
    records = [record("a", percent=90), record("a"), record("b"), record("b", percent=60)]

    results = analyse(records).results

    assert [(result.subject.variant, result.accuracy.percent, result.summary.repeats) for result in results] == [
        ("dataset a", 90, 1),
        ("dataset b", 60, 0),
    ]


def test_weights_that_are_broken_in_fp32_void_their_fp16_results():
    (compared,) = analyse([record("a"), record("a", "fp32", percent=3, fp32_percent=3)]).compared

    assert not compared.result.counts
    assert compared.caveats == ("F1 is only 3.00% in FP32, so the model or its labels are broken",)
