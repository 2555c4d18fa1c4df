"""What scenarios may ask of bare-metal machines."""

from vgpubench.spec.platforms import PlatformKeys

KEYS = PlatformKeys(profile_kinds=("mig", "whole", "cpu"), has_rdma=True, provision_s=60)
