"""An exploration's answer, as `vgpubench.explore` returns it."""

from pathlib import Path

from vgpubench.api.results import CampaignResults
from vgpubench.report.exploration import Answer, answer_json, answer_notes, answer_text, verdict_sentences


class Exploration:
    """The best way to share the GPU that was measured, and how to apply it. `print` shows all of it."""

    def __init__(self, answer: Answer, campaign: CampaignResults) -> None:
        self._answer = answer
        self._best = answer.recommendation.best
        self._scenario_file = Path(answer.scenario_file).absolute()
        self.campaign = campaign
        """The results of the rounds, for their rows and reports."""

    @property
    def layout(self) -> str:
        """Such as `3 × 2g.20gb + 1g.10gb` or `4 × whole (mps)`."""
        return self._best.candidate.title

    @property
    def ratio(self) -> float | None:
        """Its throughput over the whole GPU's. None if they cannot be divided, and `verdict` then says why."""
        ratio = self._best.against_baseline.ratio
        return None if ratio is None else ratio.value

    @property
    def interval(self) -> tuple[float, float] | None:
        """The ratio's 95% interval. None after a single round, and if the whole GPU is recommended."""
        ratio = self._best.against_baseline.ratio
        if ratio is None or ratio.low is None or ratio.high is None:
            return None
        return ratio.low, ratio.high

    @property
    def verdict(self) -> tuple[str, ...]:
        """Sentences on the gain, and on what is in doubt."""
        return tuple(verdict_sentences(self._answer.recommendation))

    @property
    def notes(self) -> tuple[str, ...]:
        """The prediction's error, what was left out or failed, the caveats and the labels."""
        return tuple(answer_notes(self._answer))

    @property
    def scenario_file(self) -> Path:
        return self._scenario_file

    def as_text(self) -> str:
        """What the command `explore` prints."""
        return answer_text(self._answer)

    def as_json(self) -> str:
        """What `explore --json` prints."""
        return answer_json(self._answer)

    def __str__(self) -> str:
        return self.as_text()

    def __repr__(self) -> str:
        return f"<Exploration: layout={self.layout!r}, ratio={self.ratio}>"
