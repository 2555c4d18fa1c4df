"""A campaign's results, as `vgpubench.load` and `vgpubench.run` return them."""

from collections.abc import Iterable
from functools import cached_property
from os import PathLike
from pathlib import Path

from vgpubench.analysis.advice import Service
from vgpubench.analysis.campaign import Analysis
from vgpubench.analysis.change import Regressions, against_earlier, find_regressions
from vgpubench.api.advising import Advice, advise
from vgpubench.api.regressions import check_limit
from vgpubench.api.reporting import analyse_campaign, write_report
from vgpubench.errors import InputError, VgpubenchError, translating_os_errors
from vgpubench.report.columns import Row, rows_of
from vgpubench.report.formats import pick_format, render
from vgpubench.store.campaign import Campaign


class CampaignResults:
    """The results in one campaign folder, as they were when it was read. `print` shows their tables and verdicts."""

    def __init__(
        self,
        campaign: Campaign,
        analysis: Analysis | None = None,
        problems: tuple[str, ...] = (),
        *,
        earlier: Analysis | None = None,
    ) -> None:
        """Without an `analysis`, the campaign is read. `earlier` is the one that `analysis` was compared with."""
        self.folder: Path = campaign.folder
        self.analysis: Analysis = analysis or analyse_campaign(campaign)
        self.problems: tuple[str, ...] = problems
        """What failed, and each result that has no measurement that counts. Empty if all went well."""
        self._earlier = earlier

    @cached_property
    def rows(self) -> list[Row]:
        """One row for each scenario, model, mode and variant, as in the CSV."""
        return rows_of(self.analysis)

    @property
    def verdicts(self) -> list[str]:
        """The sentences that open the report."""
        return [finding.sentence for finding in self.analysis.headlines]

    @property
    def damaged(self) -> tuple[str, ...]:
        """A sentence for each record that could not be read, here or in the campaign that this is compared with."""
        if self._earlier is None:
            return self.analysis.damaged
        return self.analysis.damaged + self._earlier.damaged

    def report(self, path: str | PathLike[str], format: str | None = None) -> Path:
        """Write a report, and return its path. The format is that of the suffix, unless one is named."""
        output = Path(path)
        write_report(self.analysis, output, format)
        return output

    def render(self, format: str = "table") -> bytes:
        """A report's content: `table`, `html`, `pdf`, `md`, `csv`, `json` or `xlsx`. Text is in UTF-8."""
        return render(self.analysis, pick_format(format, None))

    def advise(
        self,
        services: str | Service | Iterable[str | Service],
        *,
        headroom: float = 20,
        price: float | None = None,
        gpu: str | None = None,
        platform: str | None = None,
    ) -> Advice:
        """Predict the fewest GPUs, and their layouts, that serve a demand. No file is written.

        A service is a `Service`, or text such as `bert:2000:130`. `headroom` is the percentage of the capacity to
        leave unused, and `price` that of one GPU for one hour. `gpu` and `platform` narrow the results that are used.
        """
        return advise(self.analysis, self.folder, services, headroom=headroom, price=price, gpu=gpu, platform=platform)

    def regressions(self, percent: float) -> Regressions:
        """The results that have less than `percent` of their earlier performance. It needs `load(..., against=...)`."""
        check_limit(percent, has_earlier=self._earlier is not None)
        assert self._earlier is not None
        return find_regressions(self.analysis, self._earlier, percent)

    def require_a_result(self) -> None:
        """Raise `VgpubenchError` unless some measurement counts."""
        if not any(result.counts for result in self.analysis.results):
            raise VgpubenchError(f"No measurement in {self.folder} counts.")

    def __str__(self) -> str:
        return self.render().decode()

    def __repr__(self) -> str:
        return f"<CampaignResults {str(self.folder)!r}: rows={len(self.rows)}, problems={len(self.problems)}>"


@translating_os_errors()
def load(
    path: str | PathLike[str] | None = None,
    *,
    baseline: str | None = None,
    against: str | PathLike[str] | None = None,
) -> CampaignResults:
    """Read a campaign: the folder `path`, or else the newest under `./results/`.

    Results are compared with the whole GPU, unless `baseline` names a scenario or `against` an earlier campaign.
    """
    if against is not None and baseline is not None:
        raise InputError("Give --against or --baseline, but not both.")
    campaign = Campaign.existing(None if path is None else Path(path))
    if against is None:
        analysis = analyse_campaign(campaign, baseline)
        return CampaignResults(campaign, analysis, _problems(analysis))

    earlier_campaign = Campaign.existing(Path(against))
    if earlier_campaign.folder.resolve() == campaign.folder.resolve():
        raise InputError(f"{Path(against)} would be compared with itself. Name the later campaign with --results.")
    earlier = analyse_campaign(earlier_campaign)
    changes = against_earlier(analyse_campaign(campaign), earlier, str(earlier_campaign.folder))
    return CampaignResults(campaign, changes, _problems(changes), earlier=earlier)


def _problems(analysis: Analysis) -> tuple[str, ...]:
    """The damaged records, and the results of which no measurement counts."""
    problems = list(analysis.damaged)
    for result in analysis.results:
        if not result.counts:
            subject = result.subject
            reasons = "; ".join(result.evidence.notes)
            problems.append(f"{subject.scenario}, {subject.workload.title}, {subject.mode}: {reasons}")
    return tuple(problems)
