"""What scenarios may ask of this computer."""

from vgpubench.spec.platforms import PlatformKeys

KEYS = PlatformKeys(
    profile_types=("whole", "cpu"),
    uses_containers=False,
    spans_hosts=False,
    sharing_modes=("time-slice", "mps"),
    provision_s=5,
)
