"""Docker on one machine."""

from collections.abc import Iterable
from functools import cached_property
from typing import BinaryIO

from vgpubench.hosts.host import CommandResult, Host


class Docker:
    """The `docker` command of one host. Call it with the arguments, as in `docker("rm", name)`."""

    def __init__(self, host: Host) -> None:
        self.host = host

    @cached_property
    def needs_sudo(self) -> bool:
        """Whether the user may reach Docker's daemon only as root."""
        result = self.host.run(["docker", "version"])
        return "permission denied" in result.err.lower()

    def __call__(
        self, *arguments: str, stdin: bytes | Iterable[bytes] = b"", into: BinaryIO | None = None, limit_s: float = 120
    ) -> CommandResult:
        return self.host.run(["docker", *arguments], stdin=stdin, into=into, sudo=self.needs_sudo, limit_s=limit_s)

    def has_image(self, name: str) -> bool:
        """Whether the image is on the machine. Nothing is pulled."""
        return self("image", "inspect", "--format", "{{.Id}}", name).ok
