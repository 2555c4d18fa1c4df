"""`vgpubench.explore`: from a program's arguments to a request."""

from datetime import timedelta

from vgpubench.api.arguments import AnyPath, checking_arguments, expanded_path
from vgpubench.api.exploring.exploration import Exploration
from vgpubench.api.exploring.request import ExploreRequest
from vgpubench.api.exploring.session import explore_request
from vgpubench.errors import translating_os_errors
from vgpubench.progress import Progress
from vgpubench.spec.files import load_lab
from vgpubench.spec.stopping import parse_budget_s


@translating_os_errors()
@checking_arguments
def explore(
    model: AnyPath | None = None,
    *,
    budget: str | timedelta | None = None,
    mode: str | None = None,
    until: str | float | None = None,
    ruleset: str | None = None,
    gpu: str | None = None,
    platform: str | None = None,
    lab: AnyPath | None = None,
    results: AnyPath | None = None,
    output: AnyPath | None = None,
    resume: bool = False,
    parallel: int | None = None,
    progress: bool = False,
    **workload: object,
) -> Exploration:
    """Find the best way to share the lab's GPU for a model, as `vgpubench explore` does.

    Any further argument is a key of the workload, such as `latency_bound_ms` or `input_tokens`. The others are the
    command's flags. Nothing is printed unless `progress` is set.

    Raises `InputError` if an argument is wrong or the budget cannot suffice, and `VgpubenchError` if nothing was
    measured that could be recommended.
    """
    keys = {"model": model, **workload}
    request = ExploreRequest(
        workload_keys={key: value for key, value in keys.items() if value is not None},
        mode=mode,
        budget_s=None if budget is None else parse_budget_s(budget),
        until=until,
        ruleset=ruleset,
        gpu=gpu,
        platform=platform,
        resume=resume,
        results_folder=None if results is None else expanded_path(results),
        output=None if output is None else expanded_path(output),
        parallel=parallel,
    )
    lab_file = None if lab is None else expanded_path(lab)
    return explore_request(request, load_lab(lab_file), Progress(quiet=not progress))
