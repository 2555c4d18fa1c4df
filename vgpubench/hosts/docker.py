"""Docker on one machine."""

from collections.abc import Iterable
from functools import cached_property
from typing import BinaryIO

from vgpubench.hosts.host import CommandResult, Host


class Docker:
    def __init__(self, host: Host) -> None:
        self.host = host

    @cached_property
    def needs_sudo(self) -> bool:
        answer = self.host.run(["docker", "version"])
        return "permission denied" in answer.err.lower()

    def __call__(
        self, *arguments: str, stdin: bytes | Iterable[bytes] = b"", into: BinaryIO | None = None, limit_s: float = 120
    ) -> CommandResult:
        return self.host.run(["docker", *arguments], stdin=stdin, into=into, sudo=self.needs_sudo, limit_s=limit_s)

    def has_image(self, name: str) -> bool:
        return self("image", "inspect", "--format", "{{.Id}}", name).ok
