"""Reads what `run --dry-run` plans."""

import re

from tests.support.product import vgpubench

EIGHT_SCENARIOS = [f"scenario{number}" for number in range(1, 9)]


def planned_hours(*arguments):
    """The time that it gives for the whole run, and all that it printed."""
    plan = vgpubench("run", *arguments, "--dry-run").stdout
    return float(re.search(r"^About ([0-9.]+) h in all", plan, re.MULTILINE)[1]), plan
