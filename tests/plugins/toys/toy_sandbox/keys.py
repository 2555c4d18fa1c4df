"""What a scenario may ask of the sandbox."""

from vgpubench.spec.platforms import PlatformKeys

KEYS = PlatformKeys(profile_kinds=("cpu",), uses_containers=False, spans_hosts=False, provision_s=1)
