"""The shipped training studies for this computer, each held to what it must show."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable

import vgpubench
from vgpubench.analysis.result import Result

_QUALITY_LIMIT_S = 600


def quality_problems(results: list[Result], seconds: float) -> list[str]:
    """One and two ranks must each get a time from five runs, within the limit."""
    problems = []
    for result in results:
        if not result.counts or result.summary.repeats != 5:
            problems.append(f"{result.subject.workload.title} has no time from five runs.")
    if seconds > _QUALITY_LIMIT_S:
        problems.append(f"The study took {seconds:.0f} s, and its limit is {_QUALITY_LIMIT_S} s.")
    return problems


def translation_problems(results: list[Result], seconds: float) -> list[str]:
    """BLEU must rise to its target at the lower rate, and the higher rate must diverge."""
    outcomes = [run.convergence.outcome for result in results for run in result.summary.runs]
    if outcomes == ["converged", "diverged"]:
        return []
    return [f"The two rates gave {outcomes}. The first should converge, and the second diverge."]


def input_problems(results: list[Result], seconds: float) -> list[str]:
    """Every pipeline must give a rate."""
    return [f"{result.subject.workload.title} has no rate." for result in results if not result.counts]


_STUDIES: dict[str, tuple[str, Callable[[list[Result], float], list[str]]]] = {
    "quality": ("training-quality-local", quality_problems),
    "translation": ("training-translation-local", translation_problems),
    "input": ("training-tuning-local", input_problems),
}


def run_study(name: str) -> list[str]:
    """Print the study's report, each run's evaluations and its time. Returns its problems."""
    scenario, find_problems = _STUDIES[name]
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        campaign = vgpubench.run([scenario], results=folder, progress=True)
        seconds = time.monotonic() - began
        print(campaign)
    results = list(campaign.analysis.results)
    for result in results:
        for run in result.summary.runs:
            convergence = run.convergence
            scores = " ".join(f"{score:.1f}" for _, score in convergence.quality)
            ending = f"{convergence.outcome} after {convergence.epochs:.3g} epochs and {convergence.seconds:.1f} s"
            print(f"{result.subject.workload.title}: {ending}. {convergence.measure}: {scores or 'not evaluated'}")
    print(f"{scenario} took {seconds:.0f} s.", flush=True)
    return find_problems(results, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", nargs="?", choices=_STUDIES, help="default: all")
    chosen = parser.parse_args().study
    problems = []
    for name in [chosen] if chosen else _STUDIES:
        problems += run_study(name)
    if problems:
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main()
