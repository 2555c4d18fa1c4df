"""A user's own models and data, through SSH and into a container."""

import pytest

from tests.support import own_models
from tests.support.product import csv_rows, write_scenario

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def test_external_weights_repositories_and_tokenized_texts_reach_the_container(lab, brisk, monkeypatch):
    monkeypatch.setattr("vgpubench.kinds.inference.models.model._MAX_INLINE_WEIGHT_BYTES", 0)  # as if it had 2 GB
    lab.write_lab(vsphere=None)
    keys = {"platform": "bare-metal", "tenants": {"profile": "whole"}, "ruleset": "quick"}

    lab.vgpubench("run", write_scenario("own", workloads=own_models.workloads_with_all_that_travels(), **keys))

    assert {row["model"]: row["valid"] for row in csv_rows()} == {"mini": "true", "search": "true", "boxes": "true"}
