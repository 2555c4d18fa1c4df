import csv
from pathlib import Path

import pytest

from tests.support.product import vgpubench
from tests.support.records import measurement, repeats, store
from vgpubench.errors import InputError, VgpubenchError
from vgpubench.store.campaign import Campaign


@pytest.fixture
def campaign():
    return store(Campaign.for_writing(Path("c")), repeats("whole", [1, 2]))


def test_records_come_back_as_they_were_written():
    records = repeats("whole", [1, 2, 3])

    assert list(store(Campaign.for_writing(None), records).read().measurements) == records


def test_a_damaged_record_is_named_and_the_rest_is_read(campaign):
    record = next(campaign.folder.glob("measurements/*/record.json"))
    record.write_text(record.read_text()[:200])

    contents = campaign.read()

    assert len(contents.measurements) == 1
    assert str(record) in contents.damaged[0]


def test_a_newer_format_is_refused(campaign):
    (campaign.folder / "campaign.json").write_text('{"format_version": 99}')

    with pytest.raises(InputError, match=r"format version 99.*Upgrade"):
        campaign.read()


def test_an_interrupted_measurement_leaves_no_trace(campaign):
    with pytest.raises(KeyboardInterrupt), campaign.draft() as folder:
        (folder / "half a log").touch()
        raise KeyboardInterrupt

    assert len(list((campaign.folder / "measurements").iterdir())) == 2


def test_two_drafts_keep_their_own_logs(campaign):
    one, other = (measurement(name, [1]) for name in ("one", "other"))

    with campaign.draft() as first:
        (first / "log").write_text("one")
        with campaign.draft() as second:
            (second / "log").write_text("other")
            campaign.commit(second, other)
        campaign.commit(first, one)

    assert [(campaign.folder_of(each) / "log").read_text() for each in (one, other)] == ["one", "other"]


def test_two_runs_cannot_write_to_one_campaign(campaign):
    with campaign.locked(), pytest.raises(VgpubenchError, match="Another vgpubench"), campaign.locked():
        pass


def test_a_damaged_run_file_is_named_by_resume(campaign):
    (campaign.folder / "runs").mkdir()
    (campaign.folder / "runs/000001.json").write_text('{"format_version": 1, "id"')

    assert "000001.json is damaged" in vgpubench("run", "--resume", "--results", "c", status=2).stderr


@pytest.mark.parametrize("damage", [Path.unlink, lambda marker: marker.write_text("")], ids=["deleted", "empty"])
@pytest.mark.parametrize("flags", [(), ("--results", "results/c")], ids=["newest", "named"])
def test_a_campaign_without_its_marker_opens_with_a_warning(damage, flags):
    store(Campaign.for_writing(Path("results/c")), repeats("whole", [100, 102]))
    damage(Path("results/c/campaign.json"))
    Path("results/README.md").touch()
    Path("results/notes").mkdir()

    done = vgpubench("report", "--format", "csv", *flags)

    assert "results/c/campaign.json" in done.stderr
    assert [row["value"] for row in csv.DictReader(done.stdout.splitlines())] == ["101"]
