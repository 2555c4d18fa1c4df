"""Opens every platform for one lab."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager

from vgpubench.platforms.interface import Platform
from vgpubench.plugins import platform_module, platform_names
from vgpubench.progress import Progress
from vgpubench.spec.lab import Lab


def platform_type(name: str) -> type[Platform]:
    found: type[Platform] = platform_module(name, "platform").PLATFORM
    return found


@contextmanager
def open_platforms(lab: Lab, progress: Progress) -> Iterator[Mapping[str, Platform]]:
    """The platforms by name. Their logins and claims last until the block ends."""
    platforms = {}
    with ExitStack() as opened:
        for name in platform_names():
            platforms[name] = opened.enter_context(closing(platform_type(name)(lab, progress)))
        yield platforms
