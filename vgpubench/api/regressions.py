"""The gate of `report --fail-below`."""

from vgpubench.analysis.change import Regressions
from vgpubench.errors import InputError, VgpubenchError
from vgpubench.progress import Progress


def check_limit(percent: float, has_earlier: bool) -> None:
    """Refuse a limit that is no percentage, or that has no earlier campaign to refer to."""
    if not has_earlier or not 0 < percent <= 100:
        raise InputError("--fail-below needs --against, and a percentage of the earlier performance, such as 95.")


def refuse_regressions(regressions: Regressions, percent: float, progress: Progress) -> None:
    """Warn of what could not be judged. Raise if a result clearly fell below `percent`, or if none was compared."""
    if percent < 50:
        progress.warn(f"--fail-below {percent:g} allows a loss of {100 - percent:g}%. Did you mean {100 - percent:g}?")
    for sentence in regressions.unclear:
        progress.warn(f"not judged: {sentence}")
    if regressions.clear:
        lines = [f"Clearly below {percent:g}% of the earlier performance:", *regressions.clear]
        raise VgpubenchError("\n".join(lines))
    if regressions.compared == 0:
        raise VgpubenchError("The two campaigns have no result in common that can be compared.")
