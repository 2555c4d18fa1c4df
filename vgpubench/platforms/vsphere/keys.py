"""What scenarios may ask of vSphere."""

from vgpubench.spec.platforms import PlatformKeys

KEYS = PlatformKeys(
    profile_types=("mig", "time-sliced", "passthrough", "whole", "cpu"),
    title="vSphere",
    uses_vms=True,
    provision_s=180,
    layout_change_s=180,
)
