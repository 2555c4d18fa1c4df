"""What scenarios may ask of bare-metal machines."""

from vgpubench.spec.platforms import PlatformKeys

KEYS = PlatformKeys(
    profile_types=("mig", "whole", "cpu"),
    title="bare metal",
    is_bare_metal=True,
    has_rdma=True,
    sharing_modes=("time-slice", "mps"),
    provision_s=60,
    layout_change_s=60,
)
