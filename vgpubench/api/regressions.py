"""The gate of `report --fail-below`."""

from vgpubench.analysis.change import regressions
from vgpubench.analysis.result import Analysis
from vgpubench.errors import VgpubenchError
from vgpubench.progress import Progress


def refuse_regressions(compared: Analysis, earlier: Analysis, percent: float, progress: Progress) -> None:
    found = regressions(compared, earlier, percent)
    if percent < 50:
        progress.warn(f"--fail-below {percent:g} allows a loss of {100 - percent:g}%. Did you mean {100 - percent:g}?")
    for text in found.unclear:
        progress.warn(f"not judged: {text}")
    if found.clear:
        raise VgpubenchError("\n".join([f"Clearly below {percent:g}% of the earlier performance:", *found.clear]))
    if not found.compared:
        raise VgpubenchError("The two campaigns have no result in common that can be compared.")
