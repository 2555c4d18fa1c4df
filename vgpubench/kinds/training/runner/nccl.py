"""The environment variables by which NCCL is tuned."""

from vgpubench.kinds.training.runner.job import NcclSettings

_FIRST_WITH_SETTINGS_BY_FUNCTION = (2, 24)


def nccl_variables(settings: NcclSettings, version: tuple[int, ...]) -> dict[str, str]:
    """The variables that give these settings in this version of NCCL."""
    variables = {}
    if settings.channels is not None:
        variables["NCCL_MIN_NCHANNELS"] = str(settings.channels)
        variables["NCCL_MAX_NCHANNELS"] = str(settings.channels)
        variables["NCCL_NVLS_ENABLE"] = "0"  # NVLink SHARP has its own number of channels, and raises the others' to it
    if settings.algorithm is not None:
        # A broadcast has no tree. Older versions take the ring for it by themselves, and newer ones fail.
        function = "allreduce:" if version >= _FIRST_WITH_SETTINGS_BY_FUNCTION else ""
        variables["NCCL_ALGO"] = f"{function}{settings.algorithm}"
    if settings.protocol is not None:
        variables["NCCL_PROTO"] = settings.protocol.upper()
    return variables
