"""Runs the self-test's parts at each site, so that no part's failure stops another."""

import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

from vgpubench.api.selftest.parts import NVML_PART, SiteContext, parts_for
from vgpubench.api.selftest.redaction import Redactor
from vgpubench.api.selftest.zip_file import check_destination, write_zip
from vgpubench.errors import VgpubenchError
from vgpubench.hosts.sites import THIS_COMPUTER, Lacking, Site
from vgpubench.kinds.interface import Kind, open_kinds
from vgpubench.kinds.self_test import Part, PartFailed
from vgpubench.platforms.interface import OpenSite, Platform
from vgpubench.platforms.registry import open_platforms
from vgpubench.plugins import kind_names
from vgpubench.progress import Progress
from vgpubench.schema.base import Frozen
from vgpubench.scratch import scratch_folder
from vgpubench.spec.lab import Lab
from vgpubench.spec.workload import Workload

Outcome = Literal["pass", "fail", "skip"]


class PartResult(Frozen):
    """How one part ended at one site."""

    part: str
    """The part's name, after that of its site unless that is this computer."""
    outcome: Outcome
    detail: str

    @property
    def shows_computing(self) -> bool:
        """Whether it shows that the site can compute. NVML answers even where nothing can."""
        return self.outcome == "pass" and not self.part.endswith(NVML_PART)


Report = Callable[[PartResult], None]


def run_selftest(lab: Lab, output: Path | None, show: Report, progress: Progress) -> list[PartResult]:
    """Run every part at each of the lab's sites, and give `show` each result as it comes.

    With `output`, the results and the logs also go into that zip file.
    """
    if output is not None:
        check_destination(output)
    opened_kinds = open_kinds(lab, progress)
    kinds = {name: opened_kinds[name] for name in kind_names()}
    results = []

    def report(result: PartResult) -> None:
        results.append(result)
        show(result)

    with open_platforms(lab, progress) as platforms, scratch_folder() as logs:
        sites = _find_sites(platforms, report)
        private_words = [name for name in sites if name != THIS_COMPUTER]  # known even if the login fails
        for number, (name, open_site) in enumerate(sites.items(), 1):
            try:
                with open_site() as site:
                    private_words += site.private_words()
                    _run_parts(site, kinds, logs / f"machine{number}", report)
            except VgpubenchError as error:
                report(_result(f"{name}: login", "fail", error))
        if output is not None:
            summary = [result.model_dump() for result in results]
            write_zip(output, summary, logs, Redactor(lab, private_words))
    return results


def _find_sites(platforms: Mapping[str, Platform], report: Report) -> dict[str, OpenSite]:
    """The sites of all platforms, by name. A platform that is in use and can offer none is reported."""
    sites: dict[str, OpenSite] = {}
    for name in sorted(platforms):
        platform = platforms[name]
        title = platform.title or name
        try:
            sites.update(platform.self_test_sites())
        except Lacking as lack:
            report(_result(f"{title}: guests", "skip", lack))
        except VgpubenchError as error:
            report(_result(f"{title}: login", "fail", error))
    return sites


def _run_parts(site: Site, kinds: Mapping[str, Kind], logs: Path, report: Report) -> None:
    failed_installs: dict[tuple[Workload, bool], str] = {}
    for part in parts_for(site, list(kinds.values())):
        folder = logs / part.name.replace(" ", "-")
        folder.mkdir(parents=True)
        report(_run_part(part, SiteContext(site, kinds, folder, failed_installs)))


def _run_part(part: Part, context: SiteContext) -> PartResult:
    site = context.site
    name = part.name if site.name is None else f"{site.name}: {part.name}"
    try:
        sentences = part.run(context)
    except Lacking as lack:
        return _result(name, "skip", lack)
    except PartFailed as failure:
        return _result(name, "fail", f"{_as_sentence(failure)} {site.mend}")
    except VgpubenchError as error:
        return _result(name, "fail", error)
    except Exception as error:  # our code meets real GPUs first here, and its own faults are what the zip is for
        (context.logs / "traceback.txt").write_text(traceback.format_exc(), encoding="utf-8")
        detail = f"vgpubench itself failed: {error!r}. Please report it, with the zip that `--output` writes"
        return _result(name, "fail", detail)
    return _result(name, "pass", ". ".join(sentences))


def _result(part: str, outcome: Outcome, detail: str | Exception) -> PartResult:
    return PartResult(part=part, outcome=outcome, detail=_as_sentence(detail))


def _as_sentence(text: str | Exception) -> str:
    """The text on one line, with one full stop at its end."""
    one_line = " ".join(str(text).split())
    return one_line.rstrip(".") + "."
