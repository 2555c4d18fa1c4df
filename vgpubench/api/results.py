"""A campaign's results, as `vgpubench.load` and `vgpubench.run` return them."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from vgpubench.analysis.advice import Service
from vgpubench.analysis.campaign import Analysis
from vgpubench.analysis.change import Regressions, against_earlier, find_regressions
from vgpubench.api.advising import Advice, advise
from vgpubench.api.arguments import AnyPath, RememberedFolder, checking_arguments, expanded_path, refuse_fraction
from vgpubench.api.regressions import check_limit
from vgpubench.api.reporting import analyse_campaign, write_report
from vgpubench.errors import InputError, VgpubenchError, translating_os_errors
from vgpubench.report.columns import Row, rows_of
from vgpubench.report.formats import pick_format, render
from vgpubench.store.activity import read_activity
from vgpubench.store.campaign import Campaign, Contents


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
        self._folder = RememberedFolder(campaign.folder)
        self.analysis: Analysis = analysis or analyse_campaign(campaign)
        self.problems: tuple[str, ...] = problems
        """What failed or is unfinished, and each result with no measurement that counts. Empty if all went well."""
        self.earlier = earlier

    @property
    def folder(self) -> Path:
        """Where the campaign is: as it was named, or absolute once the current folder has changed."""
        return self._folder.path

    @cached_property
    def rows(self) -> list[Row]:
        """One row for each scenario, model, mode and variant, as in the CSV."""
        return rows_of(self.analysis)

    @property
    def verdicts(self) -> tuple[str, ...]:
        """The sentences that open the report."""
        return tuple(finding.sentence for finding in self.analysis.opening_findings)

    @property
    def damaged(self) -> tuple[str, ...]:
        """A sentence for each record that could not be read, here or in the campaign that this is compared with."""
        if self.earlier is None:
            return self.analysis.damaged
        return self.analysis.damaged + self.earlier.damaged

    @checking_arguments
    def report(self, path: AnyPath, format: str | None = None) -> Path:
        """Write a report, and return its path. The format is that of the suffix, unless one is named."""
        output = expanded_path(path)
        write_report(self.analysis, output, format)
        return output

    @checking_arguments
    def render(self, format: str = "table") -> bytes:
        """A report's content: `table`, `html`, `pdf`, `md`, `csv`, `json` or `xlsx`. Text is in UTF-8."""
        return render(self.analysis, pick_format(format, None))

    @checking_arguments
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

        A service is a `Service`, or text such as `bert:2000:130` or `Qwen3-8B:5000:ttft=2000:tpot=100`. `headroom` is
        the percentage of the capacity to leave unused, and `price` that of one GPU for one hour. `gpu` and `platform`
        narrow the results that are used.
        """
        refuse_fraction("headroom", headroom)
        return advise(self.analysis, self.folder, services, headroom=headroom, price=price, gpu=gpu, platform=platform)

    @checking_arguments
    def regressions(self, percent: float) -> Regressions:
        """The results that have less than `percent` of their earlier performance. It needs `load(..., against=...)`."""
        refuse_fraction("percent", percent)
        check_limit(percent, has_earlier=self.earlier is not None)
        assert self.earlier is not None
        return find_regressions(self.analysis, self.earlier, percent)

    def require_a_result(self) -> None:
        """Raise `VgpubenchError` unless some measurement counts."""
        if not any(result.summary.repeats for result in self.analysis.results):
            raise VgpubenchError(f"No measurement in {self.folder} counts.")

    def __str__(self) -> str:
        return self.render().decode()

    def __repr__(self) -> str:
        return f"<CampaignResults {str(self.folder)!r}: rows={len(self.rows)}, problems={len(self.problems)}>"


@translating_os_errors()
@checking_arguments
def load(
    path: AnyPath | None = None,
    *,
    baseline: str | None = None,
    against: AnyPath | CampaignResults | None = None,
) -> CampaignResults:
    """Read a campaign: the folder `path`, or else the newest under `./results/`.

    Results are compared with the whole GPU, unless `baseline` names a scenario or `against` an earlier campaign.
    """
    if against is not None and baseline is not None:
        raise InputError("Give --against or --baseline, but not both.")
    campaign = Campaign.existing(None if path is None else expanded_path(path))
    contents = campaign.read()
    analysis = analyse_campaign(campaign, baseline, contents)
    problems = (*analysis.damaged, *_uncounted_results(analysis), *_unfinished_work(campaign, contents, analysis))
    if against is None:
        return CampaignResults(campaign, analysis, problems)

    earlier_folder = against.folder if isinstance(against, CampaignResults) else expanded_path(against)
    earlier_campaign = Campaign.existing(earlier_folder)
    if earlier_folder.resolve() == campaign.folder.resolve():
        raise InputError(f"{earlier_folder} would be compared with itself. Name the later campaign with --results.")
    earlier = analyse_campaign(earlier_campaign)
    changes = against_earlier(analysis, earlier, str(earlier_folder))
    return CampaignResults(campaign, changes, problems, earlier=earlier)


def _uncounted_results(analysis: Analysis) -> list[str]:
    """A sentence for each result of which no measurement counts."""
    problems = []
    for result in analysis.results:
        if not result.summary.repeats:
            subject = result.subject
            reasons = "; ".join(result.evidence.notes)
            problems.append(f"{subject.scenario}, {subject.workload.title}, {subject.mode}: {reasons}")
    return problems


def _unfinished_work(campaign: Campaign, contents: Contents, analysis: Analysis) -> list[str]:
    """A sentence for each scenario that was asked for and has no result, and for a run that has not ended."""
    requested = []
    for run in contents.runs:
        requested += [keys["name"] for keys in run.scenarios]
    with_a_result = {result.evidence.latest.scenario.name for result in analysis.results}
    problems = []
    for name in dict.fromkeys(requested):
        if name not in with_a_result:
            problems.append(f"{name}: it has no result.")
    if not problems and not analysis.results:
        problems.append(f"{campaign.folder} has no result.")
    activity = read_activity(campaign)
    if activity is not None and not activity.ended:
        problems.append(f"The last run was interrupted, or is still going ({activity.doing}).")
    return problems
