"""What a scenario may ask of the sandbox."""

from vgpubench.spec.platforms import PlatformKeys

KEYS = PlatformKeys(profile_types=("cpu",), uses_containers=False, spans_hosts=False, provision_s=1)
