"""What could not be verified, or was warned of, in the results that count. Each caveat is said once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from vgpubench.analysis.result import Result
from vgpubench.report.wording import joined, name_in_group, with_full_stop, workload_title


class Caveats:
    """A campaign's caveats. They are numbered in the order in which they are first asked for."""

    def __init__(self, results: Sequence[Result]) -> None:
        self._results = [result for result in results if result.summary.repeats]
        self._results_by_note: dict[str, list[Result]] = defaultdict(list)
        for result in self._results:
            for note in result.evidence.notes:
                self._results_by_note[note].append(result)
        self._results_with_each_name = {
            name_of: Counter(map(name_of, self._results)) for name_of in (name_in_group, workload_title)
        }
        self._numbers: dict[str, int] = {}

    def of(self, results: Iterable[Result]) -> dict[int, str]:
        """These results' caveats by their numbers, in order."""
        notes = {}
        for result in results:
            if result.summary.repeats:
                for note in result.evidence.notes:
                    notes[self._numbers.setdefault(note, len(self._numbers) + 1)] = note
        return dict(sorted(notes.items()))

    def sentences(self) -> list[str]:
        """All of them by their numbers, each with what it holds for."""
        self.of(self._results)
        sentences = []
        for note, number in self._numbers.items():
            sentences.append(f"Caveat {number}, for {self._scope(note)}: {with_full_stop(note)}")
        return sentences

    def _scope(self, note: str) -> str:
        """Whole scenarios or whole workloads, if it holds for just those. Otherwise each result."""
        own = self._results_by_note[note]
        if not own:
            return "the baseline"  # of an earlier campaign, or an isolation test's reference
        if len(own) == len(self._results):
            return "all results"
        for name_of, counts in self._results_with_each_name.items():
            names = dict.fromkeys(map(name_of, own))
            if len(own) == sum(counts[name] for name in names):
                return joined(names)
        return joined(f"{name_in_group(result)} with {workload_title(result)}" for result in own)
