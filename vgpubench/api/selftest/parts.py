"""The self-test's parts at one site, and the tenants that they run on."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from vgpubench.campaign.single_tenant import under_test
from vgpubench.errors import VgpubenchError
from vgpubench.hosts.installer import InstallFailed
from vgpubench.hosts.sites import Lacking, Site
from vgpubench.hosts.software import ImageRecipe
from vgpubench.kinds.interface import Kind
from vgpubench.kinds.self_test import Part, PartContext, TenantUnderTest, notes_on
from vgpubench.schema.jobs import Job
from vgpubench.spec.workload import Workload

NVML_PART = "nvml"

_READINGS_JOB = Job(runner="vgpubench.agent.readings")
_NEEDED_OF_NVML = ("uuid", "driver", "pci_id")


def parts_for(site: Site, kinds: Sequence[Kind]) -> list[Part]:
    """The parts in the order in which they run. A site that cannot compute on a GPU also gets those for the CPU."""
    parts = [Part(NVML_PART, _read_gpu)]
    for kind in kinds:
        parts += kind.self_test_parts(on_gpu=True)
    if not site.computes_on_gpu:
        for kind in kinds:
            parts += kind.self_test_parts(on_gpu=False)
    for kind in kinds:
        parts += kind.ceiling_parts(site.computes_on_gpu)
    return parts


@dataclass(frozen=True)
class SiteContext:
    """The `PartContext` of one part at one site."""

    site: Site
    kinds: Mapping[str, Kind]
    logs: Path
    """The part's own folder."""
    failed_installs: dict[tuple[Workload, bool], str]
    """Why software could not be installed, by the arguments of `tenant`.

    A site's parts share it, because with no network each attempt would wait anew.
    """

    @contextmanager
    def tenant(self, workload: Workload, on_gpu: bool) -> Iterator[TenantUnderTest]:
        scenario = self.site.scenario(workload, on_gpu)
        software = self.kinds[scenario.kind].software(scenario)
        request = (workload, on_gpu)
        if request in self.failed_installs:
            raise Lacking(self.failed_installs[request])
        with ExitStack() as held:
            try:
                ready = held.enter_context(self.site.tenant(scenario, software))
            except InstallFailed as error:
                self.failed_installs[request] = f"its software is not installed. {error}"
                raise Lacking(self.failed_installs[request]) from error
            yield held.enter_context(under_test(ready, self.logs))

    @contextmanager
    def gpu_reader(self) -> Iterator[TenantUnderTest]:
        images: list[ImageRecipe] = []
        for kind in self.kinds.values():
            images += kind.images()
        with under_test(self.site.gpu_reader(images), self.logs) as tenant:
            yield tenant


def _read_gpu(context: PartContext) -> list[str]:
    """Take each of NVML's readings once. Only those that tell one GPU from another must work."""
    with context.gpu_reader() as tenant:
        outcome = tenant.run_checked(_READINGS_JOB, "readings").outcome
    assert outcome.device is not None and outcome.telemetry is not None, "the job has no other result"
    missing = outcome.telemetry.missing
    for name in _NEEDED_OF_NVML:
        if name in missing:
            raise VgpubenchError(
                f"NVML does not give the GPU's {name} ({missing[name]}), without which results cannot be "
                "told apart. Check that `nvidia-smi` works, and reinstall the driver if it does not."
            )

    device = outcome.device
    sentences = [f"{device.name}, driver {device.driver}: {len(outcome.telemetry.mean)} readings work"]
    if missing:
        reasons = ", ".join(f"{name} ({why})" for name, why in missing.items())
        sentences.append(f"Not available: {reasons}")
    return [*sentences, *notes_on(outcome.checks)]
