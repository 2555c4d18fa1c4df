"""Copies folders between a tenant's pod and the store pod of its node."""

import json
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from .archive import BrokenArchive, files_under, pack, unpack_whole
from .store_server import DONE, PORT, SILENCE_S

NO_CONNECTION = 3
"""The exit status if the store cannot be reached, as under a network policy."""

_CONNECT_S = 10
_HEARTBEAT_S = 5
_SHARED = ".shared"
"""A file in each folder that the store has too. A folder that is built anew loses it."""


@dataclass(frozen=True)
class StoreClient:
    """Folders are named relative to `root`, and have the same names in the store."""

    root: Path
    address: str
    token: str
    port: int = PORT

    def get(self, folder: str) -> None:
        if not (self.root / folder).is_dir():
            with self._request("get", folder) as connection:
                unpack_whole(connection, self.root / folder)

    def get_all(self, parent: str) -> None:
        """Get the folders in `parent` that this pod lacks."""
        with self._request("list", parent) as connection:
            names = json.loads(connection.read())
        for name in names:
            self.get(f"{parent}/{name}")

    def put_new(self, parent: str) -> None:
        """Give the store the folders in `parent` that were made in this pod."""
        for folder in (self.root / parent).glob("[!.]*"):
            if not folder.is_dir() or (folder / _SHARED).exists():
                continue
            (folder / _SHARED).touch()
            with self._request("put", f"{parent}/{folder.name}") as connection:
                connection.writelines(pack(folder, files_under(folder)))
                connection.flush()
                if connection.readline() != DONE:
                    raise BrokenArchive(f"the store did not take {folder.name}")

    @contextmanager
    def _request(self, verb: str, folder: str) -> Iterator[IO[bytes]]:
        try:
            endpoint = socket.create_connection((self.address, self.port), _CONNECT_S)
        except OSError as error:
            print(error, file=sys.stderr)
            sys.exit(NO_CONNECTION)
        endpoint.settimeout(SILENCE_S)
        with endpoint, endpoint.makefile("rwb") as connection:
            connection.write(json.dumps({"token": self.token, "verb": verb, "folder": folder}).encode() + b"\n")
            connection.flush()
            yield connection  # type: ignore[misc]


def _write_heartbeats() -> None:
    """A load balancer before the API server would cut a connection that is silent for the length of a copy."""
    while True:
        time.sleep(_HEARTBEAT_S)
        os.write(sys.stdout.fileno(), b" ")


def main(root: str, address: str, action: str, folder: str) -> None:
    """The token is a line on standard input."""
    client = StoreClient(Path(root), address, token=sys.stdin.readline().strip())
    actions = {"get": client.get, "get-all": client.get_all, "put-new": client.put_new}
    threading.Thread(target=_write_heartbeats, daemon=True).start()
    actions[action](folder)
