"""Measures how to split an NVIDIA GPU and what virtualizing it costs.

`explore` finds the best way to share a GPU for a model, `run` measures scenarios, `load` reads a campaign, and
`layouts` lists the ways to split a board. Every expected failure is a `VgpubenchError`. The manual's page on the Python
API has examples.

Each name is imported when it is first used. That keeps `import vgpubench` quick, and lets the agent run from this
package inside tenants that have none of the controller's libraries.
"""

from vgpubench._version import __version__

TYPE_CHECKING = False  # type checkers know this name, and importing `typing` would cost more than all the rest
if TYPE_CHECKING:
    from vgpubench.analysis.advice import Service, ServicePlan
    from vgpubench.analysis.change import Regressions
    from vgpubench.api.advising import Advice
    from vgpubench.api.explore import explore
    from vgpubench.api.exploring.exploration import Exploration
    from vgpubench.api.layouts import layouts
    from vgpubench.api.results import CampaignResults, load
    from vgpubench.api.run import run
    from vgpubench.errors import InputError, VgpubenchError
    from vgpubench.report.columns import Row

__all__ = [
    "Advice",
    "CampaignResults",
    "Exploration",
    "InputError",
    "Regressions",
    "Row",
    "Service",
    "ServicePlan",
    "VgpubenchError",
    "__version__",
    "explore",
    "layouts",
    "load",
    "run",
]

_MODULE_BY_NAME = {
    "Advice": "vgpubench.api.advising",
    "CampaignResults": "vgpubench.api.results",
    "Exploration": "vgpubench.api.exploring.exploration",
    "InputError": "vgpubench.errors",
    "Regressions": "vgpubench.analysis.change",
    "Row": "vgpubench.report.columns",
    "Service": "vgpubench.analysis.advice",
    "ServicePlan": "vgpubench.analysis.advice",
    "VgpubenchError": "vgpubench.errors",
    "explore": "vgpubench.api.explore",
    "layouts": "vgpubench.api.layouts",
    "load": "vgpubench.api.results",
    "run": "vgpubench.api.run",
}

if not TYPE_CHECKING:  # so that a type checker still finds a misspelt name

    def __getattr__(name):
        from importlib import import_module

        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module 'vgpubench' has no attribute {name!r}")
        return getattr(import_module(_MODULE_BY_NAME[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
