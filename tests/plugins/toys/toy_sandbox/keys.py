"""What scenarios and lab files may say of the sandbox."""

from vgpubench.spec.fields import Section
from vgpubench.spec.platforms import PlatformKeys


class SandboxSection(Section):
    """The key `sandbox` in a lab file."""

    name: str = "The sandbox"


KEYS = PlatformKeys(
    profile_types=("cpu",), uses_containers=False, spans_hosts=False, provision_s=1, lab_section=SandboxSection
)
